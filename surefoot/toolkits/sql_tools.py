"""The SQL toolkit: a look at a database's schema, and read-only queries on it."""

import os
from collections.abc import Sequence
from typing import Any

from surefoot.authoring.policy import Duration
from surefoot.authoring.tools import Options, Tool
from surefoot.core.errors import DefinitionError
from surefoot.toolkits.sql_database import ReadOnlyDatabase
from surefoot.toolkits.sql_rows import Rows, Value

_TO_CONNECT = 30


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
    if not isinstance(prefix, str):
        raise DefinitionError(f"The SQL toolkit has prefix={prefix!r}. Pass a word, such as 'staging'.")
    label = prefix.rstrip("_")
    which = " ".join(
        filter(None, ["the", label, "SQLite" if database._flavour == "sqlite" else "PostgreSQL", "database"])
    )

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
        "timeout": database._caps.timeout + _TO_CONNECT,
        "roles": roles,
        "environments": environments,
    }
    return [
        Tool(function, options | {"name": f"{label}_{function.__name__}" if label else function.__name__})
        for function in (describe_database, query_database)
    ]
