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


class Kept(NamedTuple):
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
        # History will point here, so the file must be whole and on disk first.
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

    def kept(self) -> Iterator[Kept]:
        for path in self.folder.glob(f"??/{_NAME}"):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                yield Kept(path.name, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))

    def delete(self, name: str, before: datetime) -> bool:
        """Only if it has not been put since."""
        path = self._path(name)
        with self._lock(), contextlib.suppress(FileNotFoundError):
            if path.stat().st_mtime < before.timestamp():
                path.unlink()
                return True
        return False

    def namespaces(self) -> set[str]:
        """The ids of those whose runs have stored results here."""
        return {path.name.removeprefix("namespace-") for path in self.folder.glob("namespace-*")}

    def _lock(self) -> FileLock:
        """Keeps a put from coming between a prune's look at a file's age and its deleting the file."""
        return FileLock(self.folder / "results.lock")

    def _path(self, name: str) -> Path:
        return self.folder / name[:2] / name
