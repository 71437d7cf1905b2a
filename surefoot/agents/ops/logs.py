"""Which files count as logs, and opening one without leaving the folders that were given."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from surefoot import ToolError
from surefoot.agents.ops.settings import Settings

SMALLEST = 128 * 1024
_NAME = re.compile(r".+[._](log|out|err)|syslog|messages")


@dataclass(frozen=True)
class Log:
    """Descriptors of a log and its folder. Using only these keeps a later symbolic link from redirecting a write."""

    path: Path
    folder: int
    file: int


def named_like_a_log(path: str) -> bool:
    return _NAME.fullmatch(path.rpartition(os.sep)[2]) is not None


@contextlib.contextmanager
def opened(path: str, settings: Settings, mode: int = os.O_RDONLY) -> Iterator[Log]:
    resolved = Path(os.path.realpath(path))
    if not settings.holds(resolved):
        given = ", ".join(map(str, settings.folders)) or "none; see SUREFOOT_OPS_FOLDERS"
        raise ToolError(f"{path} is outside the folders that this agent may change ({given}).")
    if not named_like_a_log(resolved.name):
        raise ToolError(f"{path} is not named like a log, such as app.log.")
    with contextlib.ExitStack() as stack:

        def step(name: str, flags: int, folder: int | None) -> int:
            try:
                descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            except FileNotFoundError:
                raise ToolError(f"{path} does not exist.", kind="not_found") from None
            except PermissionError:
                raise ToolError(f"The worker's user may not open {path}.", kind="permission") from None
            except OSError as error:
                raise ToolError(f"{path} cannot be opened: {error.strerror}.", "refused") from None
            stack.callback(os.close, descriptor)
            return descriptor

        root = next(folder for folder in settings.folders if resolved.is_relative_to(folder))
        folder = step(str(root), os.O_DIRECTORY, None)
        for name in resolved.relative_to(root).parts[:-1]:
            folder = step(name, os.O_DIRECTORY, folder)
        file = step(resolved.name, mode, folder)
        status = os.fstat(file)
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{path} is not a regular file.")
        if status.st_nlink > 1:
            raise ToolError(f"{path} has another hard link, which may be outside the folders that were given.")
        yield Log(resolved, folder, file)


def require_rotatable(log: Log) -> None:
    if os.fstat(log.file).st_size < SMALLEST:
        raise ToolError(f"{log.path} is under {SMALLEST // 1024} KiB, so rotating it would free next to nothing.")
    # Databases keep their write-ahead data in files named .log.
    if b"\0" in os.pread(log.file, 8192, 0):
        raise ToolError(f"{log.path} is not text, so it may be some program's data.")


def require_appending_writers(log: Log) -> None:
    """Refuse if a process writes without O_APPEND, since it would write past the new end. Only Linux reports this."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            for file in process.open_files():
                if file.path == str(log.path) and getattr(file, "mode", "") in ("w", "r+"):
                    raise ToolError(
                        f"Process {process.pid} has {log.path} open for writing, and not for appending, "
                        "so cutting the file would leave a hole in it.",
                        advice="That program must be restarted with >> in the place of >.",
                    )
