"""Long results, kept outside history under a digest of their bytes: in a home's files, or in PostgreSQL."""

import hashlib
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from surefoot.core.errors import SurefootError
from surefoot.environment import settings
from surefoot.storage import WorkerNotReady
from surefoot.storage.copying import Copier
from surefoot.storage.files import ResultFiles
from surefoot.storage.keys import Keys, is_sealed

if TYPE_CHECKING:
    from surefoot.storage.database.engine import Database
    from surefoot.storage.rows import ResultRows

# A write has happened by now, and its report waits for this. The server allows a report five seconds past its time.
_PUT_SECONDS = 2.0


class Store:
    """`Store(home)` is that home's files alone. `Store.configured()` is whatever the settings say."""

    def __init__(self, home: Path, database_url: str | None = None) -> None:
        self.keys = Keys.configured()
        self.files = ResultFiles(home)
        self.namespace = ""
        """The id of the Temporal namespace that owns new results. A name could be the same on two servers."""
        self._home = home
        self._database_url = database_url

    @classmethod
    def configured(cls) -> Self:
        return cls(settings.home(), settings.database_url())

    @cached_property
    def database(self) -> "Database":
        """Created on first use, because most commands need no database and SQLAlchemy is slow to import."""
        from surefoot.storage.database.engine import Database

        return Database(self._database_url, self._home)

    @cached_property
    def rows(self) -> "ResultRows | None":
        """The results in PostgreSQL. With SQLite this is None, and results are files."""
        if not self._database_url or self._database_url.startswith("sqlite:"):
            return None
        from surefoot.storage.rows import ResultRows

        return ResultRows(self.database)

    @cached_property
    def _copier(self) -> Copier | None:
        return Copier(self.files, self.rows, self.database.address) if self.rows else None

    def open(self) -> None:
        """Called when a worker starts: fail if PostgreSQL cannot be used, and copy this home's result files to it."""
        if self._copier:
            self.database.open()
            self._copier.start(self.namespace)

    def put(self, data: bytes) -> str:
        """While the database is down, the result waits in the home. It raises only OSError, if that fails too."""
        name, sealed = self._sealed(data)
        if self.rows and self._copier and not self._copier.failing:
            try:
                self.rows.put(name, sealed, self.namespace, _PUT_SECONDS)
            except SurefootError as error:
                self._copier.failed(error)
            else:
                return name
        try:
            self.files.put(name, sealed, self.namespace)
        finally:
            if self._copier:
                self._copier.start(self.namespace)
        return name

    def publish(self, data: bytes) -> str:
        """Like `put`, for what a run cannot go on without: it fails unless every worker can get it."""
        if self.rows is None:
            return self.put(data)
        name, sealed = self._sealed(data)
        self.rows.put(name, sealed, self.namespace)
        return name

    def get(self, name: str) -> bytes:
        if not re.fullmatch("[0-9a-f]{64}", name):
            raise SurefootError(f"{name!r} is not the name of a stored result.")
        data = self.files.get(name)
        if data is None and self.rows:
            try:
                data = self.rows.get(name)
            except SurefootError as error:
                raise WorkerNotReady(str(error)) from None
        if data is None:
            raise SurefootError(f"The stored result {name[:12]} is not in {self._advice()}")
        if is_sealed(data) and hashlib.sha256(data).hexdigest() != name:
            return self.keys.open(data, name.encode())
        return data

    def _sealed(self, data: bytes) -> tuple[str, bytes]:
        name = self.keys.name(data)
        return name, self.keys.seal(data, name.encode()) if self.keys else data

    def _advice(self) -> str:
        if self.rows:
            return (
                f"{self.database.address}. If it is in a worker's home, start that worker with SUREFOOT_DATABASE_URL."
            )
        return f"{self.files.folder}. Give every worker the same SUREFOOT_HOME, or the same SUREFOOT_DATABASE_URL."
