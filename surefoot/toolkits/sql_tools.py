"""The SQL toolkit: a look at a database's schema, and read-only queries on it."""

import os
from collections.abc import Sequence
from typing import Any

from surefoot.authoring.policy import Duration, seconds
from surefoot.authoring.tools import Options, Tool
from surefoot.toolkits.options import name_prefix
from surefoot.toolkits.sql_database import OWNER, ReadOnlyDatabase, parse_url
from surefoot.toolkits.sql_rows import Rows, Value

_CONNECT_SECONDS = 30


def sql(
    url: str | os.PathLike[str],
    *,
    prefix: str = "",
    max_rows: int = 200,
    max_bytes: int = 100_000,
    timeout: Duration = 30,
    roles: Sequence[str] | None = None,
    environments: Sequence[str] | None = None,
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
        Tool(function, options | {"name": prefix + function.__name__})
        for function in (describe_database, query_database)
    ]
