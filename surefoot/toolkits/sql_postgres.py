"""The second read-only layer on PostgreSQL: one query, in a read-only transaction that is never committed."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg.types.string import TextLoader
from sqlalchemy import URL

from surefoot.authoring.outcomes import Kind, ToolError
from surefoot.environment.redaction import redact
from surefoot.storage.database.urls import address, passwords
from surefoot.toolkits.sql_parser import Statement
from surefoot.toolkits.sql_rows import Caps, Rows, Value

SCHEMA = Statement(
    """SELECT c.oid::regclass::text AS name, CASE WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END AS kind,
    concat_ws(', ',
        (SELECT string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
                CASE WHEN attnotnull THEN 'NOT NULL' END), ', ' ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
        (SELECT string_agg(pg_get_constraintdef(k.oid), ', ' ORDER BY conname)
            FROM pg_constraint k WHERE conrelid = c.oid AND contype IN ('p', 'f', 'u'))) AS definition
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
        AND has_any_column_privilege(c.oid, 'SELECT') AND strpos(lower(c.oid::regclass::text), lower($1)) > 0
    ORDER BY 1""",
    ("name",),
)

CONNECT_SECONDS = 10
# With standard_conforming_strings off, the server would end a string elsewhere than the parser did.
_SETTINGS = """SELECT set_config('statement_timeout', $1, true), set_config('standard_conforming_strings', 'on', true),
    set_config('DateStyle', 'ISO', true)"""
_VOLATILE = """SELECT proname FROM pg_proc WHERE lower(proname) = ANY($1) AND provolatile = 'v' AND prokind = 'f'
    AND prorettype != 'trigger'::regtype AND NOT 'internal'::regtype = ANY(proargtypes)"""
_HARMLESS = re.compile(
    r"random|clock_timestamp|timeofday|gen_random_uuid|pg_\w+_size|pg_blocking_pids|pg_is_in_recovery"
)
# The server blanks a row that is too big, so that it never reaches the worker's memory.
_CAPPED = """SELECT fitting.* FROM (SELECT * FROM (
{text}
) AS asked LIMIT {rows}) AS capped
LEFT JOIN LATERAL (SELECT true, capped.* WHERE octet_length((capped.*)::text) <= {size} OFFSET 0) AS fitting ON true"""
# These types are read as text, because Python has no type for an infinite date or an interval of months.
_AS_TEXT = ("date", "time", "timetz", "timestamp", "timestamptz", "interval", "numeric")


def read(url: URL, statement: Statement, values: Mapping[str, Value], caps: Caps) -> Rows:
    try:
        with contextlib.closing(_connect(url)) as connection:
            connection.read_only = True
            for name in _AS_TEXT:
                connection.adapters.register_loader(name, TextLoader)
            cursor = psycopg.RawCursor(connection)
            cursor.execute(_SETTINGS, [str(min(int(caps.timeout * 1000), 2**31 - 1))])
            _refuse_volatile(cursor, statement)
            text = _CAPPED.format(text=statement.text, rows=caps.max_rows + 1, size=caps.max_bytes)
            return _streamed(cursor, text, [values[name] for name in statement.parameters], caps)
    except psycopg.errors.QueryCanceled:
        raise caps.too_slow() from None
    except (psycopg.Error, UnicodeError) as error:
        raise _explained(error, url) from None


def _connect(url: URL) -> psycopg.Connection[Any]:
    options: dict[str, Any] = {
        "application_name": "surefoot",
        "connect_timeout": CONNECT_SECONDS,
        **url.translate_connect_args(username="user", database="dbname"),
        **url.query,
        "client_encoding": "utf8",
    }
    return psycopg.connect(psycopg.conninfo.make_conninfo(**options), prepare_threshold=None)


def _refuse_volatile(cursor: psycopg.RawCursor[Any], statement: Statement) -> None:
    """Refuse VOLATILE functions. Even in a read-only transaction, they can have effects outside the tables."""
    names = [name for name in statement.called if not _HARMLESS.fullmatch(name)]
    if names and (found := cursor.execute(_VOLATILE, [names]).fetchone()):
        raise ToolError(
            f"The function {found[0]} is VOLATILE, so it may change things, and this database is read-only. "
            "Do without it, or have its owner declare it STABLE."
        )


def _streamed(cursor: psycopg.RawCursor[Any], text: str, values: list[Value], caps: Caps) -> Rows:
    # stream() uses the extended protocol, which takes one statement only. Closing it cancels the query.
    stream: Any = cursor.stream(text, values)
    with contextlib.closing(stream):
        rows, truncated = caps.take(row[1:] if row[0] else None for row in stream)
    if not rows:
        # An empty stream has no description.
        cursor.execute(f"{text} LIMIT 0", values, binary=True)
    return Rows(columns=[column.name for column in (cursor.description or [])[1:]], rows=rows, truncated=truncated)


def _explained(error: Exception, url: URL) -> ToolError:
    kind: Kind = "refused"
    said = " ".join(str(error).split())
    if isinstance(error, psycopg.Error) and error.diag.message_primary:
        said = f"{error.diag.message_primary}. {error.diag.message_hint or ''}".strip()
    message = f"PostgreSQL refused the query: {said}"
    # A failure to connect has no SQLSTATE, so only the error's message shows that a login was refused.
    if isinstance(error, psycopg.errors.InsufficientPrivilege) or (
        isinstance(error, psycopg.OperationalError) and re.search("authentication|password|pg_hba|permi", said)
    ):
        kind, message = "permission", f"{address(url)} denied access. Check the user, its password and grants: {said}"
    elif isinstance(error, psycopg.OperationalError) and not (error.sqlstate or "").startswith("54"):
        kind, message = "unavailable", f"{address(url)} did not answer. Check the URL, and that it is up: {said}"
    elif isinstance(error, psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted):
        kind = "fatal"
    return ToolError(redact(message, *passwords(url))[:1000], kind)
