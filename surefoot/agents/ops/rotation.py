"""Moving the start of a log into a gzip archive beside it, and back.

The log keeps its inode throughout, so a program that holds it open goes on writing to the right file. Bytes leave
the log only once they are safe on disk in the archive.
"""

import contextlib
import ctypes
import errno
import fcntl
import gzip
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, cast

from pydantic import BaseModel

from surefoot import ToolError
from surefoot.agents.ops.logs import Log

_CHUNK = 1 << 20
_COLLAPSE_RANGE = 0x08
_INSERT_RANGE = 0x20


class Rotation(BaseModel):
    path: str
    archive: str
    moved_bytes: int
    archive_bytes: int
    checksum: str


def rotate(log: Log, key: str) -> Rotation:
    _lock(log)
    name, length = _archive_name(log, key), _cut_point(log)
    _write_archive(log, name, length)
    if not remove_start(log.file, length):
        _drain_and_truncate(log, name, length)
    os.fsync(log.file)
    return _describe(log, name)


def find(log: Log, key: str) -> Rotation | None:
    """The completed rotation with this key. An archive alone is no proof: the worker may have died before the cut."""
    try:
        rotation = _describe(log, _archive_name(log, key))
    except FileNotFoundError:
        return None
    return None if _in_log(log, rotation) else rotation


def verification_problem(log: Log, rotation: Rotation) -> str | None:
    """Why the files on disk do not match this rotation, or None if they match."""
    if _describe(log, Path(rotation.archive).name) != rotation:
        return f"{rotation.archive} does not hold what was moved into it."
    if _in_log(log, rotation):
        return f"No space was freed: {log.path} still holds the archived lines."
    if rotation.archive_bytes >= rotation.moved_bytes:
        return "No space was freed: the archive is as big as what was moved into it."
    return None


def restore(log: Log, rotation: Rotation) -> None:
    """Put the archived lines back at the start of the log. It is safe to repeat after an interruption."""
    _lock(log)
    name = Path(rotation.archive).name
    if not _in_log(log, rotation):
        try:
            if _describe(log, name) != rotation:
                raise ToolError(f"{rotation.archive} has changed since the rotation.")
        except FileNotFoundError:
            raise ToolError(f"{rotation.archive} is gone.", kind="not_found") from None
        if not _has_room(log, name) and not insert_start(log.file, rotation.moved_bytes):
            _shift(log.file, rotation.moved_bytes)
        offset = 0
        for chunk in _archived(log, name):
            _write_at(log.file, chunk, offset)
            offset += len(chunk)
    os.fsync(log.file)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(name, dir_fd=log.folder)


def _lock(log: Log) -> None:
    # Without the lock, two runs could archive the same lines, and the second cut would remove unarchived ones.
    try:
        fcntl.flock(log.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ToolError(f"Another process has locked {log.path}.", kind="unavailable") from None


def _archive_name(log: Log, key: str) -> str:
    return f"{log.path.name}.{key[:12]}.gz"


def _cut_point(log: Log) -> int:
    """The last block boundary that ends a line. If no nearby boundary does, the last block boundary."""
    block = os.fstatvfs(log.file).f_frsize
    last = (os.fstat(log.file).st_size - 1) // block * block
    near = range(last, max(last - 256 * block, last // 2), -block)
    return next((point for point in near if os.pread(log.file, 1, point - 1) == b"\n"), last)


def _write_archive(log: Log, name: str, length: int) -> None:
    partial, status = f"{name}.part", os.fstat(log.file)
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial, dir_fd=log.folder)
        with _open_in_folder(log, partial, "xb") as archive:
            # Give the archive the log's owner and mode, so that the same users can read it.
            with contextlib.suppress(PermissionError):
                os.fchown(archive.fileno(), status.st_uid, status.st_gid)
                os.fchmod(archive.fileno(), status.st_mode & 0o666)
            _compress(archive, _chunks(log.file, 0, length))
        os.rename(partial, name, src_dir_fd=log.folder, dst_dir_fd=log.folder)
        os.fsync(log.folder)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(partial, dir_fd=log.folder)
        message = f"The archive of {log.path} could not be written, so the log was left alone: {error.strerror}."
        raise ToolError(message, kind="permission" if isinstance(error, PermissionError) else "refused") from None


def _drain_and_truncate(log: Log, name: str, offset: int) -> None:
    with _open_in_folder(log, name, "ab") as archive:
        for _ in range(5):
            end = os.fstat(log.file).st_size
            if end <= offset:
                break
            _compress(archive, _chunks(log.file, offset, end))
            offset = end
        # A line that is appended between the next two calls is lost, so add no code between them.
        rest = os.pread(log.file, 16 * _CHUNK, offset)
        os.ftruncate(log.file, 0)
        _compress(archive, [rest])


def _has_room(log: Log, name: str) -> bool:
    """Whether the log starts with a gap that an interrupted undo had begun to fill."""
    offset = 0
    for chunk in _archived(log, name):
        there = os.pread(log.file, len(chunk), offset)
        if len(there) < len(chunk) or not chunk.startswith(there.rstrip(b"\0")):
            return False
        offset += len(chunk)
    return True


def _shift(file: int, length: int) -> None:
    """Move the content forward by `length`. The file is extended first, so that new lines land beyond the move."""
    end = os.fstat(file).st_size
    os.ftruncate(file, end + length)
    # Lines that were appended between the two calls above would be overwritten, so append them again.
    if late := os.pread(file, min(length, _CHUNK), end).rstrip(b"\0"):
        flags = fcntl.fcntl(file, fcntl.F_GETFL)
        fcntl.fcntl(file, fcntl.F_SETFL, flags | os.O_APPEND)
        os.write(file, late)
        fcntl.fcntl(file, fcntl.F_SETFL, flags)
    for start in reversed(range(0, end, _CHUNK)):
        _write_at(file, os.pread(file, min(_CHUNK, end - start), start), start + length)
    os.fsync(file)


def _describe(log: Log, name: str) -> Rotation:
    moved, checksum = _measure(_archived(log, name))
    return Rotation(
        path=str(log.path),
        archive=str(log.path.with_name(name)),
        moved_bytes=moved,
        archive_bytes=os.stat(name, dir_fd=log.folder).st_size,
        checksum=checksum,
    )


def _in_log(log: Log, rotation: Rotation) -> bool:
    return _measure(_chunks(log.file, 0, rotation.moved_bytes)) == (rotation.moved_bytes, rotation.checksum)


def _measure(chunks: Iterable[bytes]) -> tuple[int, str]:
    length, digest = 0, hashlib.sha256()
    for chunk in chunks:
        length += len(chunk)
        digest.update(chunk)
    return length, digest.hexdigest()[:16]


def _chunks(file: int, start: int, end: int) -> Iterator[bytes]:
    while start < end and (chunk := os.pread(file, min(_CHUNK, end - start), start)):
        start += len(chunk)
        yield chunk


def _write_at(file: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(file, data, offset)
        data, offset = data[written:], offset + written


def _archived(log: Log, name: str) -> Iterator[bytes]:
    with _open_in_folder(log, name, "rb") as archive, gzip.GzipFile(fileobj=archive) as lines:
        while chunk := lines.read(_CHUNK):
            yield chunk


def _compress(archive: BinaryIO, chunks: Iterable[bytes]) -> None:
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=archive) as member:
        member.writelines(chunks)
    archive.flush()
    os.fsync(archive.fileno())


def _open_in_folder(log: Log, name: str, mode: str) -> BinaryIO:
    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=log.folder)

    return cast(BinaryIO, open(name, mode, opener=opener))


def remove_start(file: int, length: int) -> bool:
    """Returns False and changes nothing if unsupported. `length` must be whole blocks, and less than the file."""
    return _fallocate(file, _COLLAPSE_RANGE, length)


def insert_start(file: int, length: int) -> bool:
    """Insert `length` zero bytes at the start. Returns False and changes nothing if unsupported."""
    return _fallocate(file, _INSERT_RANGE, length)


def _fallocate(file: int, mode: int, length: int) -> bool:
    """Remove or insert the start of a file in one atomic step, which Linux can do on ext4 and XFS."""
    if not sys.platform.startswith("linux"):
        return False
    libc = ctypes.CDLL(None, use_errno=True)
    fallocate = getattr(libc, "fallocate64", None) or libc.fallocate
    if fallocate(file, mode, ctypes.c_int64(0), ctypes.c_int64(length)) == 0:
        return True
    code = ctypes.get_errno()
    if code in (errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL):
        return False
    raise OSError(code, os.strerror(code))
