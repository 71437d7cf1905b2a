"""Atomic changes to files. The old content is first saved in SUREFOOT_HOME, so that a later worker can undo them."""

import contextlib
import fcntl
import hashlib
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from surefoot.authoring.outcomes import NOT_HAPPENED, NotHappened, ToolError
from surefoot.storage import file_copies
from surefoot.toolkits.file_folders import Folders, explained, opened, read_in


class Change(BaseModel):
    id: str
    path: str
    bytes: int
    replaced: bool


class _Record(BaseModel):
    """`before` and `after` are digests, or None for no file."""

    change: Change
    real: str
    before: str | None
    after: str | None
    mode: int | None
    made: list[str]


class Changes:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        # Read the setting once, because `surefoot eval` changes the variable while other cases are writing.
        self._saved = file_copies.folder()

    def check(self, path: str, *, deleting: bool) -> Path:
        real = self._folders.locate(path, write=True)
        if real.is_relative_to(self._saved.resolve()):
            raise ToolError(f"{path!r} is among the copies that Surefoot keeps for undoing.")
        with explained(path):
            if deleting and (self._folders.roots[0] / path).is_symlink():
                raise ToolError(f"{path!r} is a link. To delete the file that it leads to, name that file.")
            with contextlib.suppress(*[] if deleting else [FileNotFoundError]), opened(real.parent) as folder:
                if not read_in(folder, real.name)[1].st_mode & 0o222:
                    raise ToolError(f"{path!r} is marked read-only.")
        return real

    def content(self, path: str) -> bytes | None:
        """What the file holds now, or None if there is no such file."""
        real = self._folders.locate(path, write=True)
        with explained(path), contextlib.suppress(FileNotFoundError), opened(real.parent) as folder:
            return _current(folder, real.name)[0]
        return None

    def make(self, path: str, content: bytes | None, key: str) -> Change:
        """Write the content, or with None delete the file."""
        real, id = self.check(path, deleting=content is None), file_copies.id_of(key or uuid.uuid4().hex)
        with explained(path):
            made = self._make_parents(real)
            with _locked(real.parent) as folder:
                old, mode = _current(folder, real.name)
                change = Change(
                    id=id, path=self._folders.shown(real), bytes=len(content or b""), replaced=old is not None
                )
                record = _Record(
                    change=change, real=str(real), before=_digest(old), after=_digest(content), mode=mode, made=made
                )
                self._saved.mkdir(mode=0o700, parents=True, exist_ok=True)
                with opened(self._saved.resolve()) as saved:
                    if old is not None:
                        _put(saved, f"{id}.before", old, 0o600, id)
                    _put(saved, f"{id}.json", record.model_dump_json().encode(), 0o600, id)
                _put(folder, real.name, content, mode, id)
        return change

    def find(self, key: str) -> Change | NotHappened | None:
        """Reconcile a change. None means unknown: the file has neither its old content nor the new content."""
        if not (self._saved / f"{file_copies.id_of(key)}.json").exists():
            return NOT_HAPPENED
        record = self._record(file_copies.id_of(key))
        now = self._current_digest(record)
        return record.change if now == record.after else NOT_HAPPENED if now == record.before else None

    def in_effect(self, change: Change) -> bool:
        record = self._record(change.id)
        return self._current_digest(record) == record.after

    def undo(self, change: Change) -> None:
        """Put back the content from before the change. A second undo of the same change does nothing."""
        record = self._record(change.id)
        if self._current_digest(record) == record.before:
            return
        real = self._target(record)
        with explained(change.path), _locked(real.parent) as folder:
            copy = self._saved / f"{change.id}.before"
            if _digest(_current(folder, real.name)[0]) != record.after:
                kept = f" What it first held is in {copy}." if record.before else ""
                raise ToolError(f"{change.path!r} has been changed since, and undoing would lose that change.{kept}")
            old = copy.read_bytes() if record.before and copy.exists() else None
            if _digest(old) != record.before:
                raise ToolError(f"The saved copy of {change.path!r}, {copy}, is missing or damaged.")
            _put(folder, real.name, old, record.mode, change.id)
        for made in map(Path, reversed(record.made)):
            with contextlib.suppress(OSError), opened(made.parent) as folder:
                os.rmdir(made.name, dir_fd=folder)

    def _record(self, id: str) -> _Record:
        with contextlib.suppress(FileNotFoundError):
            if id.isalnum():
                return _Record.model_validate_json((self._saved / f"{id}.json").read_bytes())
        raise ToolError(
            f"{self._saved} has no record of this change. Use a worker with the SUREFOOT_HOME that made it."
        )

    def _target(self, record: _Record) -> Path:
        if self._folders.locate(record.real, write=True) != Path(record.real):
            raise ToolError(f"{record.change.path!r} has been changed since: a link now leads elsewhere.")
        return Path(record.real)

    def _current_digest(self, record: _Record) -> str | None:
        real = self._target(record)
        with explained(record.change.path), contextlib.suppress(FileNotFoundError), opened(real.parent) as folder:
            return _digest(_current(folder, real.name)[0])
        return None

    def _make_parents(self, real: Path) -> list[str]:
        made = []
        for parent in reversed(real.parents):
            if any(root in parent.parents for root in self._folders.writable):
                with contextlib.suppress(FileExistsError), opened(parent.parent) as folder:
                    os.mkdir(parent.name, dir_fd=folder)
                    made.append(str(parent))
        return made


def _digest(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()


@contextlib.contextmanager
def _locked(real: Path) -> Iterator[int]:
    """Lock the folder, so that another run cannot change a file between this run's read and its write."""
    with opened(real) as folder:
        with contextlib.suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield folder


def _current(folder: int, name: str) -> tuple[bytes | None, int | None]:
    try:
        content, status = read_in(folder, name)
    except FileNotFoundError:
        return None, None
    return content, stat.S_IMODE(status.st_mode) & 0o777


def _put(folder: int, name: str, content: bytes | None, mode: int | None, id: str) -> None:
    """Replace or delete a file atomically. If this raises, the file is unchanged."""
    if content is None:
        os.unlink(name, dir_fd=folder)
    else:
        staged = f".surefoot-{id}.tmp"
        with contextlib.suppress(FileNotFoundError):
            os.unlink(staged, dir_fd=folder)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            with os.fdopen(os.open(staged, flags, 0o666 if mode is None else mode, dir_fd=folder), "wb") as file:
                if mode is not None:
                    os.fchmod(file.fileno(), mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(staged, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(staged, dir_fd=folder)
            raise
    with contextlib.suppress(OSError):
        os.fsync(folder)
