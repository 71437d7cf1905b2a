"""`ReadOnlyDatabase`: read-only queries on SQLite and PostgreSQL, for the SQL toolkit and for tools of your own."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sqlalchemy import URL

from surefoot.authoring.policy import Duration, count, seconds
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.storage.database import urls
from surefoot.toolkits import sql_parser, sql_sqlite
from surefoot.toolkits.sql_rows import Caps, Rows, Value

OWNER = "The SQL toolkit"


class ReadOnlyDatabase:
    """Each call opens its own connection, blocks, and raises ToolError on failure. The constructor opens nothing."""

    def __init__(
        self, url: str | os.PathLike[str], *, max_rows: int = 200, max_bytes: int = 100_000, timeout: Duration = 30
    ) -> None:
        self._url = parse_url(url)
        self._caps = Caps(
            count(OWNER, "max_rows", max_rows),
            count(OWNER, "max_bytes", max_bytes),
            seconds(OWNER, "timeout", timeout),
        )
        self._flavour: sql_parser.Flavour = "sqlite" if self._url.drivername == "sqlite" else "postgres"

    def query(self, statement: str, parameters: Mapping[str, Value] | None = None) -> Rows:
        """Run one SELECT, with `:name` for each parameter. Look at `truncated` before you add the rows up."""
        values = parameters or {}
        return self._read(sql_parser.parse(statement, self._flavour, values), values)

    def describe(self, name: str = "") -> Rows:
        """The name, kind and definition of each table and view whose name holds `name`."""
        return self._read(self._driver().SCHEMA, {"name": name})

    def _read(self, statement: sql_parser.Statement, values: Mapping[str, Value]) -> Rows:
        rows: Rows = self._driver().read(self._url, statement, values, self._caps)
        return rows

    def _driver(self) -> Any:
        if self._flavour == "sqlite":
            return sql_sqlite
        from surefoot.toolkits import sql_postgres

        return sql_postgres


def parse_url(given: object) -> URL:
    # No error quotes what was given: any part of it may be a password.
    text = os.fspath(given).strip() if isinstance(given, str | os.PathLike) else ""
    if not text or "\0" in text or ("://" not in text and _like_credentials(text)):
        raise DefinitionError(
            f"{OWNER} needs a url: the path of a SQLite file, or postgresql://USER:PASSWORD@HOST:5432/DATABASE."
        )
    if "://" not in text:
        return URL.create("sqlite", database=str(Path(text).expanduser().absolute()))
    try:
        return urls.parse(text)
    except SurefootError as error:
        raise DefinitionError(str(error)) from None


def _like_credentials(text: str) -> bool:
    return (":" in text and "@" in text) or "password=" in text.replace(" ", "").lower()
