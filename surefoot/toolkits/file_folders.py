"""Keeps the files toolkit inside its folders.

A path is resolved and checked once. It is then opened one component at a time without following links. So if someone
swaps in a link after the check, the call fails instead of leaving the folders.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from surefoot.authoring.outcomes import ToolError

MAX_BYTES = 50_000_000

_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class Folders:
    def __init__(self, readable: Sequence[Path], writable: Sequence[Path]) -> None:
        self.roots = list(dict.fromkeys([*readable, *writable]))
        self.writable = list(writable)

    def locate(self, path: str, *, write: bool = False) -> Path:
        """Resolve the path and check that it is allowed. A relative path starts in the first folder."""
        try:
            real = Path(os.path.realpath(self.roots[0] / path))
        except (ValueError, OSError):
            raise ToolError(f"{path!r} is not a valid path.", "refused") from None
        allowed = self.writable if write else self.roots
        if not any(real.is_relative_to(root) for root in allowed) or (write and real in self.roots):
            verb = "changed" if write else "read"
            raise ToolError(f"{path!r} is not inside a folder that may be {verb}: {', '.join(map(str, allowed))}.")
        return real

    def shown(self, real: Path) -> str:
        return str(real.relative_to(self.roots[0]) if real.is_relative_to(self.roots[0]) else real)

    def read(self, path: str) -> bytes:
        real = self.locate(path)
        with explained(path), opened(real.parent) as folder:
            return read_in(folder, real.name)[0]

    def entries(self, real: Path) -> list[tuple[Path, os.stat_result]]:
        """The folder's entries, sorted by name. Links are not followed."""
        found = []
        with opened(real) as folder:
            for name in sorted(os.listdir(folder)):  # noqa: PTH208
                with contextlib.suppress(FileNotFoundError):
                    found.append((real / name, os.stat(name, dir_fd=folder, follow_symlinks=False)))
        return found


@contextlib.contextmanager
def opened(real: Path) -> Iterator[int]:
    """Open the folder without following any link, and yield its file descriptor."""
    folder = os.open(real.anchor, _THROUGH)
    try:
        for name in real.parts[1:]:
            folder, above = os.open(name, _THROUGH, dir_fd=folder), folder
            os.close(above)
        folder, above = os.open(".", os.O_RDONLY, dir_fd=folder), folder
        os.close(above)
        yield folder
    finally:
        os.close(folder)


def read_in(folder: int, name: str) -> tuple[bytes, os.stat_result]:
    # Opening a device can have side effects, and a pipe would block. Check again once open, in case it was swapped.
    _require_plain(name, os.stat(name, dir_fd=folder, follow_symlinks=False))
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    try:
        _require_plain(name, status := os.fstat(descriptor))
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(status.st_size), status
    finally:
        os.close(descriptor)


def _require_plain(name: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{name!r} is a folder. Name a file.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{name!r} is a link, pipe, socket or device, and not a plain file.")
    if status.st_size > MAX_BYTES:
        raise ToolError(f"{name!r} has {status.st_size:,} bytes, and the limit is {MAX_BYTES:,}. Split it.")


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    """Turns OS errors into tool errors that say that nothing happened. Use it only where that is true."""
    try:
        yield
    except FileNotFoundError:
        raise ToolError(f"There is no {path!r}.", "not_found", advice="List the folder to see its files.") from None
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENOTDIR):
            raise ToolError(f"A part of {path!r} is a file or a link where a folder should be.", "refused") from None
        raise ToolError(f"{path!r} cannot be used: {error.strerror}.", "refused") from None
