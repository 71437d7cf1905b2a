"""The connection pool and transactions of Surefoot's database, with errors that name the remedy."""

import asyncio
import contextlib
import hashlib
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import structlog
from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, extract, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from surefoot.core.base import truncate
from surefoot.core.errors import SurefootError
from surefoot.environment import blocking, settings
from surefoot.environment.redaction import redact
from surefoot.storage.database import tables, upgrade, urls

T = TypeVar("T")
_BUSY_SECONDS = 30
_CONNECT_SECONDS = 10
# The pool must have room for all of a worker's threads, or a burst of recalls could delay the renewal of permits.
_MAX_OVERFLOW = 40

log = structlog.get_logger("surefoot")


class DatabaseUnavailable(SurefootError):
    """The database itself failed, not this request. The same request may work later."""


class DatabaseTimeout(DatabaseUnavailable):
    """The database neither answered nor failed in time."""


class Database:
    """The database at `url`, or else the SQLite file in `home`. It connects on first use, and threads can share it.

    A worker or a client gets its database from `Store.database`, so that all its parts share one connection pool.
    """

    def __init__(self, url: str | None, home: Path | None = None) -> None:
        file = (home or settings.home()).absolute() / "surefoot.db"
        self._url = urls.parse(url) if url else URL.create("sqlite", database=str(file))
        self._sqlite = self._url.drivername == "sqlite"
        self.address = urls.address(self._url)
        self._engine: Engine | None = None
        self._opening = threading.Lock()
        # SQLite's writers poll for its lock, so one thread can starve. The threads of one process queue here instead.
        self._write_lock = threading.Lock() if self._sqlite else contextlib.nullcontext()

    def open(self) -> Engine:
        """Connect and migrate the tables, unless that is already done. After a failure, the next call tries again."""
        with self._opening, self._translate_errors():
            if self._engine is None:
                engine = _sqlite_engine(self._url) if self._sqlite else _postgres_engine(self._url)
                try:
                    with _transaction(engine, write=False) as connection:
                        behind = upgrade.is_behind(connection, self.address)
                    if behind:
                        with _transaction(engine, write=True) as connection:
                            upgrade.apply(connection, self.address)
                except BaseException:
                    engine.dispose()
                    raise
                weakref.finalize(self, engine.dispose)
                self._engine = engine
            return self._engine

    @contextlib.contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._translate_errors(), _transaction(self.open(), write=False) as connection:
            yield connection

    @contextlib.contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._write_lock, self._translate_errors(), _transaction(self.open(), write=True) as connection:
            yield connection

    def identity(self) -> str:
        """A random id that the database got when it was made. An address can differ between two users of one file."""
        with self.reading() as connection:
            return str(connection.scalar(select(tables.identity.c.id)))

    async def read(self, query: Callable[[Connection], T], seconds: float) -> T:
        def work() -> T:
            with self.reading() as connection:
                return query(connection)

        return await self.in_thread(work, seconds)

    async def in_thread(self, work: Callable[[], T], seconds: float) -> T:
        """A query to a frozen server never fails by itself, and must not keep the process from exiting."""
        try:
            # Not `wait_for`, which in Python 3.11 loses a cancel that arrives together with the result.
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(blocking.in_thread(work))
        except TimeoutError:
            raise self.no_answer(seconds) from None

    def no_answer(self, seconds: float) -> DatabaseTimeout:
        return DatabaseTimeout(
            f"The database at {self.address} gave no answer in {seconds:g} seconds. Check that it is up."
        )

    def truncate_wal(self) -> bool:
        """Empty SQLite's write-ahead log, which still holds the pages of deleted rows. False if it was busy."""
        if self._sqlite:
            with self._write_lock, self._translate_errors(), self.open().connect() as connection:
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    log.warning("Deleted rows stay in the log until its other users close it.", database=self.address)
                    return False
        return True

    def close(self) -> None:
        """Close the idle connections. Other users of this object can go on: the pool connects again for them."""
        if self._engine:
            self._engine.dispose()

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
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


def clock(connection: Connection) -> float:
    """The time by the database's clock, because the clocks of the workers can differ."""
    if is_sqlite(connection):
        return time.time()
    return float(connection.execute(select(extract("epoch", func.clock_timestamp()))).scalar_one())


def lock(connection: Connection, name: str, longest: float) -> None:
    """Hold the lock `name` until the transaction ends. A writing transaction of SQLite already excludes all others."""
    if not is_sqlite(connection):
        key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
        # A worker that freezes while it holds the lock must not block all the others.
        timeout = func.set_config("idle_in_transaction_session_timeout", str(int(longest * 1000)), True)
        connection.execute(select(timeout, func.pg_advisory_xact_lock(key)))


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if is_sqlite(connection) else postgresql.insert(table)


@contextlib.contextmanager
def _transaction(engine: Engine, *, write: bool) -> Iterator[Connection]:
    with engine.begin() as connection:
        if is_sqlite(connection):
            # A writer takes the lock first. If it asked after a read, SQLite would fail at once instead of waiting.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        yield connection


def _sqlite_engine(url: URL) -> Engine:
    file = Path(str(url.database))
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    # If two processes switch a new file to WAL mode at once, one fails instead of waiting. The lock prevents that.
    with FileLock(f"{file}.lock"):
        # Never open an existing file here: closing it would drop all of this process's POSIX locks on the file.
        with contextlib.suppress(FileExistsError):
            file.touch(mode=0o600, exist_ok=False)
        with contextlib.closing(sqlite3.connect(file, timeout=_BUSY_SECONDS)) as first:
            first.execute("PRAGMA journal_mode = WAL")
    arguments = {"timeout": _BUSY_SECONDS, "isolation_level": None}
    engine = create_engine(url, hide_parameters=True, max_overflow=_MAX_OVERFLOW, connect_args=arguments)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _postgres_engine(url: URL) -> Engine:
    return create_engine(
        url.update_query_dict({"connect_timeout": str(_CONNECT_SECONDS), "client_encoding": "utf8", **url.query}),
        hide_parameters=True,
        pool_pre_ping=True,
        max_overflow=_MAX_OVERFLOW,
        # A transaction that waited for a lock must see what the lock's holder wrote, whatever the server's default.
        isolation_level="READ COMMITTED",
        # No prepared statements: a plan made for an owner of ten memories is very slow for an owner of 100,000.
        connect_args={"prepare_threshold": None},
    )
