"""The SQL toolkit: read-only queries on SQLite and PostgreSQL, as tools and as a class for tools of your own."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import URL

from surefoot.authoring.policy import Duration, count, seconds
from surefoot.authoring.tools import Options, Tool
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.storage.database import urls
from surefoot.toolkits import sql_parser, sql_sqlite
from surefoot.toolkits.options import name_prefix
from surefoot.toolkits.sql_rows import Caps, Rows, Value

_CONNECT_SECONDS = 30
OWNER = "The SQL toolkit"


def sql(
    url: str | os.PathLike[str],
    *,
    prefix: str = "",
    max_rows: int = 200,
    max_bytes: int = 100_000,
    timeout: Duration = 30,
    roles: Sequence[str] | None = None,
    environments: Sequence[str] | None = None,
    untrusted: bool = False,
) -> list[Tool[..., Any]]:
    """The reads `describe_database` and `query_database`.

    Args:
        url: The path of a SQLite file, or a sqlite:/// or postgresql:// URL.
        prefix: Goes before each tool's name, as in `staging_query_database`.
        max_rows: The most rows that a query gives.
        max_bytes: The most that those rows hold, as JSON.
        timeout: How long a query may run before the database stops it.
        roles: Only runs with one of these roles can use the tools.
        environments: The same, by the run's environment.
        untrusted: The rows hold outsiders' text. After that, a write needs a person unless `sources` binds it.
    """
    database = ReadOnlyDatabase(url, max_rows=max_rows, max_bytes=max_bytes, timeout=timeout)
    prefix = name_prefix(OWNER, prefix)
    product = "SQLite" if parse_url(url).drivername == "sqlite" else "PostgreSQL"
    which = " ".join(filter(None, ["the", prefix.removesuffix("_"), product, "database"]))

    def describe_database(name: str = "") -> Rows:
        return database.describe(name)

    def query_database(statement: str, parameters: dict[str, Value] | None = None) -> Rows:
        return database.query(statement, parameters)

    describe_database.__doc__ = f"List the tables and views of {which}, with their columns. `name` filters them."
    query_database.__doc__ = (
        f"Run one SELECT on {which}, for up to {max_rows} rows. "
        "Write each value as :name in the statement, and give it in `parameters`."
    )
    options: Options = {
        "effect": "read",
        "timeout": seconds(OWNER, "timeout", timeout) + _CONNECT_SECONDS,
        "roles": roles,
        "environments": environments,
    }
    return [
        Tool(describe_database, options | {"name": f"{prefix}describe_database"}),
        Tool(query_database, options | {"name": f"{prefix}query_database", "untrusted": untrusted}),
    ]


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
    has_password = (":" in text and "@" in text) or "password=" in text.replace(" ", "").lower()
    if not text or "\0" in text or ("://" not in text and has_password):
        raise DefinitionError(
            f"{OWNER} needs a url: the path of a SQLite file, or postgresql://USER:PASSWORD@HOST:5432/DATABASE."
        )
    if "://" not in text:
        return URL.create("sqlite", database=str(Path(text).expanduser().absolute()))
    try:
        return urls.parse(text)
    except SurefootError as error:
        raise DefinitionError(str(error)) from None
