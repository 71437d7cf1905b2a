"""An open database: its connections, its transactions, and its errors in words that name the remedy."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

import structlog
from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from surefoot.core.base import truncate
from surefoot.core.errors import SurefootError
from surefoot.environment.redaction import redact
from surefoot.storage.database import upgrade, urls

_BUSY_SECONDS = 30
_CONNECT_SECONDS = 10

log = structlog.get_logger("surefoot")


class DatabaseUnavailable(SurefootError):
    """The database failed, whatever was asked of it. The same request may work later."""


class Database:
    """Opens the database and brings its tables up to date. Safe to share between threads."""

    def __init__(self, url: str | None = None) -> None:
        self._url = urls.choose(url)
        self._sqlite = self._url.drivername == "sqlite"
        # SQLite's writers poll for its lock, so one thread can starve. Those of one process queue here instead.
        self._turn = threading.Lock() if self._sqlite else contextlib.nullcontext()
        self.address = urls.address(self._url)
        with self._explained():
            self._engine = _sqlite_engine(self._url) if self._sqlite else _postgres_engine(self._url)
        try:
            with self.reading() as connection:
                behind = upgrade.is_behind(connection, self.address)
            if behind:
                with self.writing() as connection:
                    upgrade.apply(connection, self.address)
        except BaseException:
            self.close()
            raise

    def reading(self) -> contextlib.AbstractContextManager[Connection]:
        return self._transaction("BEGIN")

    @contextlib.contextmanager
    def writing(self) -> Iterator[Connection]:
        # A SQLite transaction that reads first and asks for the lock later fails at once, instead of waiting.
        with self._turn, self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def scrub(self) -> None:
        """Empty SQLite's write-ahead log, which still holds the pages of deleted rows."""
        if self._sqlite:
            with self._turn, self._explained(), self._engine.connect() as connection:
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    log.warning("Deleted rows stay in the log until its other users close it.", database=self.address)

    def close(self) -> None:
        self._engine.dispose()

    @contextlib.contextmanager
    def _transaction(self, sqlite_begin: str) -> Iterator[Connection]:
        with self._explained(), self._engine.begin() as connection:
            if self._sqlite:
                connection.exec_driver_sql(sqlite_begin)
            yield connection

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            cause = redact(str(error.orig if isinstance(error, DBAPIError) else error), *urls.passwords(self._url))
            check = "it is a SQLite file that you can write" if self._sqlite else "the server is up and lets you in"
            raise DatabaseUnavailable(
                f"Cannot use the database at {self.address}: {truncate(' '.join(cause.split()), 400).rstrip('.')}. "
                f"Check that {check}, or set {urls.VARIABLE} to another."
            ) from None


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if is_sqlite(connection) else postgresql.insert(table)


def _sqlite_engine(url: URL) -> Engine:
    file = Path(str(url.database))
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    # Two processes that switch a new file to WAL at once do not wait for each other: one fails.
    with FileLock(f"{file}.lock"):
        # Closing any descriptor of a file drops all of this process's locks on it, so open only a new one.
        with contextlib.suppress(FileExistsError):
            file.touch(mode=0o600, exist_ok=False)
        with contextlib.closing(sqlite3.connect(file, timeout=_BUSY_SECONDS)) as first:
            first.execute("PRAGMA journal_mode = WAL")
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None})

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _postgres_engine(url: URL) -> Engine:
    return create_engine(
        url.update_query_dict({"connect_timeout": str(_CONNECT_SECONDS), "client_encoding": "utf8", **url.query}),
        hide_parameters=True,
        pool_pre_ping=True,
        # Whoever waited for a lock must then see what its holder wrote, whatever the server's default.
        isolation_level="READ COMMITTED",
        # A prepared statement's plan, made for an owner of ten memories, is ruinous for an owner of 100,000.
        connect_args={"prepare_threshold": None},
    )
