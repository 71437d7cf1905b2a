"""The store: large results, kept outside history under a digest of their bytes, and Surefoot's database."""

import hashlib
import re
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from surefoot.core.errors import SurefootError
from surefoot.environment import settings
from surefoot.storage import WorkerNotReady
from surefoot.storage.copying import Copier
from surefoot.storage.files import ResultFiles
from surefoot.storage.keys import Keys, is_encrypted

if TYPE_CHECKING:
    from surefoot.storage.database.engine import Database
    from surefoot.storage.rows import ResultRows

# A tool has already made its write when its result is stored. Temporal allows the activity five more seconds to report.
_PUT_SECONDS = 2.0


class Store:
    """`Store(home)` uses only that folder, as a test does. `Store.configured()` follows the settings."""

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

    @property
    def has_database(self) -> bool:
        """Whether there is a database to read. A reader must not create an empty file in the home."""
        return bool(self._database_url) or (self._home / "surefoot.db").is_file()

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
        """Store the data and return its name. While PostgreSQL is down it goes to a file, so only OSError is raised."""
        name, encrypted = self._named_and_encrypted(data)
        if self.rows and self._copier and not self._copier.failing:
            try:
                self.rows.put(name, encrypted, self.namespace, _PUT_SECONDS)
            except SurefootError as error:
                self._copier.failed(error)
            else:
                return name
        try:
            self.files.put(name, encrypted, self.namespace)
        finally:
            if self._copier:
                self._copier.start(self.namespace)
        return name

    def publish(self, data: bytes) -> str:
        """Like `put`, but fails while PostgreSQL is down. For data that every worker must read to continue the run."""
        if self.rows is None:
            return self.put(data)
        name, encrypted = self._named_and_encrypted(data)
        self.rows.put(name, encrypted, self.namespace)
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
            raise SurefootError(f"The stored result {name[:12]} is not in {self._missing_hint()}")
        if is_encrypted(data) and hashlib.sha256(data).hexdigest() != name:
            return self.keys.decrypt(data, name.encode())
        return data

    def names(self) -> set[str]:
        rows = self.rows.scan(self.namespace) if self.rows else ()
        return {result.name for result in (*self.files.scan(), *rows)}

    def delete(self, name: str, before: datetime) -> bool:
        """Delete the result, unless it was stored at or after `before` or another namespace may need its file."""
        if not self.files.namespaces() - {self.namespace} and self.files.get(name) is not None:
            self.files.delete(name, before)
        if self.rows:
            self.rows.delete(name, before, self.namespace)
        return self.files.get(name) is None and (self.rows is None or self.rows.get(name) is None)

    def _named_and_encrypted(self, data: bytes) -> tuple[str, bytes]:
        name = self.keys.name(data)
        return name, self.keys.encrypt(data, name.encode()) if self.keys else data

    def _missing_hint(self) -> str:
        if self.rows:
            return (
                f"{self.database.address}. If it is in a worker's home, start that worker with SUREFOOT_DATABASE_URL."
            )
        return f"{self.files.folder}. Give every worker the same SUREFOOT_HOME, or the same SUREFOOT_DATABASE_URL."
