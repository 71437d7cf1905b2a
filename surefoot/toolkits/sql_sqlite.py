"""The second read-only layer on SQLite: a connection that cannot write, whatever it is sent."""

import contextlib
import sqlite3
import time
from collections.abc import Mapping
from pathlib import Path

from sqlalchemy import URL

from surefoot.authoring.outcomes import Kind, ToolError
from surefoot.toolkits.sql_parser import Statement
from surefoot.toolkits.sql_rows import Caps, Rows, Value

SCHEMA = Statement(
    """SELECT name, type AS kind, sql AS definition FROM sqlite_master
    WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_' AND instr(lower(name), lower(:name))
    ORDER BY name""",
    ("name",),
)

_LONGEST_VALUE = 16 * 2**20
# These pragmas only read. SQLite's full-text tables use the first two internally.
_PRAGMAS = ("data_version", "page_size", "table_info", "table_xinfo", "foreign_key_list", "index_list", "index_info")
_KINDS: dict[int, Kind] = {
    sqlite3.SQLITE_BUSY: "unavailable",
    sqlite3.SQLITE_LOCKED: "unavailable",
    sqlite3.SQLITE_IOERR: "unavailable",
    sqlite3.SQLITE_CANTOPEN: "permission",
    sqlite3.SQLITE_CORRUPT: "fatal",
    sqlite3.SQLITE_NOTADB: "fatal",
}


def read(url: URL, statement: Statement, values: Mapping[str, Value], caps: Caps) -> Rows:
    path, deadline = Path(url.database or ""), time.monotonic() + caps.timeout
    try:
        if not path.is_file():
            raise ToolError(f"There is no database file at {path}. Check the path.", "unavailable")
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", caps.timeout, uri=True)) as connection:
            # mode=ro alone leaves temporary tables, ATTACH and VACUUM INTO free to write.
            connection.execute("PRAGMA query_only = ON")
            connection.set_authorizer(_authorize)
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, max(caps.max_bytes, _LONGEST_VALUE))
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 100)
            connection.text_factory = lambda data: data.decode(errors="backslashreplace")
            with contextlib.closing(connection.execute(statement.text, dict(values))) as cursor:
                rows, truncated = caps.take(cursor)
                return Rows(columns=[each[0] for each in cursor.description or ()], rows=rows, truncated=truncated)
    except PermissionError:
        raise ToolError(f"The worker may not read {path}. Give its user access.", "permission") from None
    except (sqlite3.Error, OverflowError, UnicodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_INTERRUPT:
            raise caps.too_slow() from None
        if code == sqlite3.SQLITE_TOOBIG:
            raise caps.too_big() from None
        if code in _KINDS:
            raise ToolError(f"{path} could not be read as SQLite: {error}. Check the file.", _KINDS[code]) from None
        raise ToolError(f"SQLite refused the query: {error}.") from None


def _authorize(action: int, first: str | None, second: str | None, _database: str | None, _view: str | None) -> int:
    denied = (
        action == sqlite3.SQLITE_ATTACH
        or (action == sqlite3.SQLITE_PRAGMA and first not in _PRAGMAS)
        or (action == sqlite3.SQLITE_FUNCTION and second in ("load_extension", "fts3_tokenizer"))
    )
    return sqlite3.SQLITE_DENY if denied else sqlite3.SQLITE_OK
