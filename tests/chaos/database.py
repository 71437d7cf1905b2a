"""The database of the workers and the client, which a fault can take away."""

import contextlib
import sqlite3
import threading


class Database:
    def __init__(self, home, postgres=None):
        self._file = home / "surefoot.db"
        self._postgres = postgres
        self._lock = threading.Lock()
        self.url = postgres.create_database() if postgres else ""

    @contextlib.contextmanager
    def away(self):
        """PostgreSQL cuts its connections and refuses new ones. SQLite is locked, which stops only its writers."""
        with self._lock, self._refusing() if self._postgres else self._locked():
            yield

    @contextlib.contextmanager
    def _locked(self):
        with contextlib.closing(sqlite3.connect(self._file, timeout=600, isolation_level=None)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            yield

    @contextlib.contextmanager
    def _refusing(self):
        name, execute = self.url.rpartition("/")[2], self._postgres.execute
        execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        try:
            execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
            yield
        finally:
            execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
