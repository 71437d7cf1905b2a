"""Removes deleted histories from the embedded server's files. SQLite keeps them in free pages and in its log."""

import contextlib
import sqlite3
from pathlib import Path

from surefoot.server import embedded

_BUSY_SECONDS = 30


def is_embedded(home: Path, address: str) -> bool:
    """Whether the server at `address` is this home's. TEMPORAL_ADDRESS may name that server too."""
    server = embedded.running(home)
    return server is not None and server.address == address


def scrub(home: Path) -> str | None:
    """Rewrite the server's database while the server runs. Returns why that failed, or None."""
    address = f"{embedded.database_file(home).as_uri()}?mode=rw"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS)) as database:
            database.execute("VACUUM")
            (busy, *_) = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.Error as error:
        return str(error)
    return "the database was busy" if busy else None
