"""Stored results as files in a home."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

_NAME = "[0-9a-f]" * 64


class StoredResult(NamedTuple):
    name: str
    size: int
    put_at: datetime


class ResultFiles:
    def __init__(self, home: Path) -> None:
        self.folder = home / "results"

    def put(self, name: str, data: bytes, namespace: str) -> None:
        path = self._path(name)
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        if namespace:
            (self.folder / f"namespace-{namespace}").touch()
        with self._lock(), contextlib.suppress(FileNotFoundError):
            os.utime(path)
            return
        path.parent.mkdir(exist_ok=True)
        # History will refer to this file, so the file must be complete and on disk first.
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".partial", delete=False) as partial:
            partial.write(data)
            partial.flush()
            os.fsync(partial.fileno())
        Path(partial.name).replace(path)

    def get(self, name: str) -> bytes | None:
        try:
            return self._path(name).read_bytes()
        except OSError:
            return None

    def scan(self) -> Iterator[StoredResult]:
        for path in self.folder.glob(f"??/{_NAME}"):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                yield StoredResult(path.name, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))

    def delete(self, name: str, before: datetime) -> bool:
        """Delete the result, unless it was written at or after `before`. True if it was deleted."""
        path = self._path(name)
        with self._lock(), contextlib.suppress(FileNotFoundError):
            if path.stat().st_mtime < before.timestamp():
                path.unlink()
                return True
        return False

    def namespaces(self) -> set[str]:
        """The ids of the Temporal namespaces whose runs have stored results here."""
        return {path.name.removeprefix("namespace-") for path in self.folder.glob("namespace-*")}

    def _lock(self) -> FileLock:
        """Stops `put` from refreshing a file after `delete` has checked the file's age and before it removes it."""
        return FileLock(self.folder / "results.lock")

    def _path(self, name: str) -> Path:
        return self.folder / name[:2] / name
