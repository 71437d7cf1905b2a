"""Saves edits atomically and one at a time, with a record of each for reconcile and undo.

An edit writes the new calendar to a staged file, saves its record, and renames the staged file over the calendar.
So an edit has happened if and only if its record exists and its staged file does not.
"""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from surefoot import ToolError
from surefoot.agents.calendar.agenda import Event
from surefoot.agents.calendar.document import Document, Swap

_LOCK_SECONDS = 30


class Change(BaseModel):
    edit: str
    """The name of the edit's record file."""
    event: Event
    """The event after the edit, or before it if the edit deleted the event."""


class Record(BaseModel):
    event: Event
    back: list[tuple[str, str, int]]
    """The swaps that undo the edit. Texts are hexadecimal, because JSON cannot hold a split UTF-8 character."""

    def swaps(self) -> list[Swap]:
        return [Swap(_text(old), _text(new), place) for old, new, place in self.back]


class Storage:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder = path.with_name(f".{path.name}.surefoot")

    def edit(self, key: str, plan: Callable[[Document], tuple[list[Swap], Callable[[], Event]]]) -> Change:
        """Apply an edit once per key. `plan` returns the swaps, and a function that reads the edited event."""
        name = _name(key)
        with self._locked():
            if earlier := self._committed(name):
                return Change(edit=name, event=earlier.event)
            document = Document.read(self._path)
            before = bytes(document)
            swaps, outcome = plan(document)
            back = [document.swap(swap) for swap in swaps][::-1]
            record = Record(event=outcome(), back=[(_hex(old), _hex(new), place) for old, new, place in back])
            self._commit(name, record, before, bytes(document))
        return Change(edit=name, event=record.event)

    def find(self, key: str) -> Change | None:
        with self._locked():
            record = self._committed(_name(key))
        return Change(edit=_name(key), event=record.event) if record else None

    def record(self, change: Change) -> Record:
        if not change.edit.isalnum() or not (record := self._committed(change.edit)):
            raise ToolError(f"{self._folder} has no record of that edit.", kind="not_found")
        return record

    def _committed(self, name: str) -> Record | None:
        record = self._folder / f"{name}.json"
        if not record.exists() or record.with_suffix(".staged").exists():
            return None
        return Record.model_validate_json(record.read_bytes())

    def _commit(self, name: str, record: Record, before: bytes, after: bytes) -> None:
        staged, saved = self._folder / f"{name}.staged", self._folder / f"{name}.json"
        try:
            if not os.access(self._path, os.W_OK):
                raise ToolError(f"{self._path} is read-only.", kind="permission")
            _write(staged, after)
            shutil.copymode(self._path, staged)
            status = self._path.stat()
            with contextlib.suppress(PermissionError):
                os.chown(staged, status.st_uid, status.st_gid)
            _write(saved, record.model_dump_json().encode())
            _sync(self._folder)
            # Calendar programs do not take our lock, so check that the file has not changed.
            if self._path.read_bytes() != before:
                raise ToolError(f"Another program was saving {self._path}.", kind="unavailable")
            staged.replace(self._path)
        except (OSError, ToolError) as error:
            saved.unlink(missing_ok=True)
            staged.unlink(missing_ok=True)
            if isinstance(error, OSError):
                raise ToolError(f"{self._path} cannot be written: {error.strerror}.", kind="permission") from None
            raise
        _sync(self._path.parent)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        lock = FileLock(self._folder / "lock", timeout=_LOCK_SECONDS)
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise ToolError(f"Another run is still editing {self._path}.", kind="unavailable") from None
        except OSError as error:
            raise ToolError(f"{self._folder} cannot be written: {error.strerror}.", kind="permission") from None
        try:
            yield
        finally:
            lock.release()


def _name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:20]


def _hex(text: str) -> str:
    return text.encode("utf-8", "surrogateescape").hex()


def _text(digits: str) -> str:
    return bytes.fromhex(digits).decode("utf-8", "surrogateescape")


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
