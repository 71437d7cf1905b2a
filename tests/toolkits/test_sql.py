"""The SQL toolkit on a real SQLite file and a real PostgreSQL, with each read-only layer on its own."""

import contextlib
import socket
import sqlite3
import traceback

import pytest

from surefoot import DefinitionError, ToolError
from surefoot.authoring.tools import implementation_of
from surefoot.toolkits import ReadOnlyDatabase, sql
from surefoot.toolkits.sql_parser import Statement, parse
from tests.postgres import postgres  # noqa: F401

SETUP = """CREATE TABLE orders (id integer PRIMARY KEY, note text);
INSERT INTO orders VALUES (1, 'Zoë'), (2, '100%'), (3, NULL);"""
ORDERS = [[1, "Zoë"], [2, "100%"], [3, None]]
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "my shop?#%20.db"
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(SETUP)
    return path


@pytest.fixture
def server(postgres):  # noqa: F811
    postgres.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {SETUP}")
    return postgres


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue("file") if request.param == "sqlite" else request.getfixturevalue("server").url()


def failure(function, *arguments):
    with pytest.raises(ToolError) as caught:
        function(*arguments)
    return caught.value


def test_tools_describe_and_query_with_values_that_stay_values(url):
    describe, query = sql(url)
    ((name, kind, definition),) = describe().rows
    assert (name, kind, "note text" in definition, "PRIMARY KEY" in definition) == ("orders", "table", True, True)
    assert describe("nothing").rows == []
    assert query("/* ; */ SELECT * FROM orders ORDER BY id DESC; -- delete").rows == ORDERS[::-1]
    found = query("SELECT id, ':id;', id FROM orders WHERE note LIKE '%0%' AND id = :id AND id <= :id", {"id": 2})
    assert found.rows == [[2, ":id;", 2]]
    none = query("SELECT id, note FROM orders WHERE note = :note", {"note": "x' OR '1'='1"})
    assert (none.columns, none.rows, none.truncated) == (["id", "note"], [], None)
    assert query("SELECT :limit AS a, :order AS b", {"limit": 1, "order": "x"}).model_dump() == {
        "columns": ["a", "b"],
        "rows": [[1, "x"]],
        "truncated": None,
    }
    assert query("SELECT NULL UNION ALL SELECT NULL").rows == [[None], [None]]
    assert "nope" in str(failure(query, "SELECT nope FROM orders"))


@pytest.mark.parametrize("flavour", ["sqlite", "postgres"])
@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("DELETE FROM orders", "DELETE"),
        ("REPLACE INTO orders VALUES (1, 'x')", "REPLACE"),
        ("SELECT 1; DROP TABLE orders", "one statement"),
        ("-- nothing", "one statement"),
        ("WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone", "DELETE"),
        ("WITH one AS (SELECT 1) UPDATE orders SET note = ''", "UPDATE"),
        ("SELECT * INTO copied FROM orders", "SELECT INTO"),
        ("SELECT * FROM (SELECT * FROM orders FOR UPDATE) AS o", "locking"),
        ("ATTACH 'other.db' AS other", "ATTACH"),
        ("PRAGMA query_only = OFF", "PRAGMA"),
        ("COPY orders TO STDOUT", "COPY"),
        ("EXPLAIN ANALYZE DELETE FROM orders", "EXPLAIN"),
        ("SELECT NextVal /* */ ('s')", "nextval"),
        ("SELECT pg_catalog.\"set_config\"('a.b', 'c', false)", "set_config"),
        ("SELECT (1).pg_advisory_lock", "pg_advisory_lock"),
        ("SELECT load_extension('x')", "load_extension"),
        ("SELECT 1 FROM orders WHERE U&\"nextva\\006c\"('s') = 1", "plain letters"),
        ("SELECT 'open", "quotes"),
        ("SELECT * FROM WHERE", "line 1"),
        ("SELECT 1\0", "NUL"),
        ("SELECT ?", ":name"),
        ("SELECT :id", "value for: id"),
        pytest.param("SELECT " + "(" * 3000 + "1" + ")" * 3000, "could not be read", id="deep"),
        pytest.param("SELECT " + "1" * 20_000, "limit", id="long"),
    ],
)
def test_parser_alone_refuses(flavour, statement, cause):
    with pytest.raises(ToolError, match=cause):
        parse(statement, flavour)


def test_connection_alone_changes_nothing(url, tmp_path):
    database, other = ReadOnlyDatabase(url), tmp_path / "other.db"
    for statement in [
        "DELETE FROM orders",
        "DROP TABLE orders",
        "CREATE TEMP TABLE t (a int)",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "SELECT * INTO copied FROM orders",
        "SELECT * FROM orders FOR UPDATE",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "SELECT 1) a) b, (SELECT 1) fitting; COMMIT; DELETE FROM orders; SELECT * FROM (SELECT * FROM (SELECT 1",
        "PRAGMA query_only = OFF",
        f"ATTACH '{other}' AS other",
        f"VACUUM INTO '{other}'",
    ]:
        assert failure(database._read, Statement(statement), {}).kind == "refused", statement
    assert (database.query("SELECT * FROM orders ORDER BY id").rows, other.exists()) == (ORDERS, False)


def test_postgres_stops_writes_that_the_parser_cannot_see(server):
    server.execute(
        "CREATE FUNCTION tidy() RETURNS int AS 'DELETE FROM orders RETURNING 1' LANGUAGE sql;"
        "CREATE VIEW tidied AS SELECT tidy()"
    )
    query = ReadOnlyDatabase(server.url()).query
    assert "VOLATILE" in str(failure(query, "SELECT tidy()"))
    assert "read-only transaction" in str(failure(query, "SELECT * FROM tidied"))
    assert query("SELECT count(*) FROM orders WHERE random() < 2").rows == [[3]]


def test_caps_end_a_query_that_would_never_end(url):
    by_rows = ReadOnlyDatabase(url, max_rows=3).query(ENDLESS + "SELECT i FROM n")
    assert (by_rows.rows, "first 3 rows" in by_rows.truncated) == ([[1], [2], [3]], True)
    assert ReadOnlyDatabase(url, max_rows=3).query("SELECT * FROM orders").truncated is None
    by_size = ReadOnlyDatabase(url, max_rows=10**9, max_bytes=20).query(ENDLESS + "SELECT i FROM n")
    assert (by_size.columns, len(by_size.rows), "20 bytes" in by_size.truncated) == (["i"], 6, True)
    assert "One row" in str(failure(ReadOnlyDatabase(url, max_bytes=20).query, "SELECT :long", {"long": "x" * 50}))
    assert "stopped" in str(failure(ReadOnlyDatabase(url, timeout=0.1).query, ENDLESS + "SELECT count(*) FROM n"))


def test_values_of_every_type_come_as_json(server, file):
    found = ReadOnlyDatabase(server.url()).query(
        "SELECT 12.50, 'infinity'::date, '1 month'::interval, 'NaN'::float, '\\xff'::bytea, '{\"a\": 1}'::jsonb, "
        "(ARRAY[1, 2, 3])[1:2], :day::date + 1",
        {"day": "2026-02-28"},
    )
    assert found.rows == [["12.50", "infinity", "1 mon", "nan", "\\xff", {"a": 1}, [1, 2], "2026-03-01"]]
    found = ReadOnlyDatabase(file).query("SELECT x'ff', CAST(x'e9' AS text), value FROM json_each('[1.5]')")
    assert found.rows == [["\\xff", "\\xe9", 1.5]]


def test_failures_have_their_kind_and_no_password(server):
    server.execute("DROP ROLE IF EXISTS guest; CREATE ROLE guest LOGIN PASSWORD 'canary-1'")
    server.execute("GRANT USAGE ON SCHEMA public TO PUBLIC")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for password, port, kind in [
            ("canary-1", server.port, "permission"),
            ("canary-2", server.port, "permission"),
            ("canary-3", closed.getsockname()[1], "unavailable"),
        ]:
            database = ReadOnlyDatabase(f"postgresql://guest:{password}@127.0.0.1:{port}/postgres")
            error = failure(database.query, "SELECT * FROM orders")
            assert (error.kind, password in "".join(traceback.format_exception(error))) == (kind, False)


def test_missing_file_is_not_created_and_a_foreign_one_is_fatal(tmp_path):
    path = tmp_path / "shop.db"
    assert (failure(ReadOnlyDatabase(path).describe).kind, path.exists()) == ("unavailable", False)
    path.write_text("id,note\n" * 50)
    assert failure(ReadOnlyDatabase(path).describe).kind == "fatal"


@pytest.mark.parametrize(
    "options",
    [
        {"url": ""},
        {"url": "mysql://u:canary@db/x"},
        {"url": "postgresql://u:canary@x@db/x"},
        {"url": "u:canary@db/x"},
        {"url": "host=db password=canary"},
        {"max_rows": 0},
        {"timeout": "soon"},
        {"prefix": "two words"},
        {"roles": "operator"},
    ],
)
def test_bad_options_are_refused_at_definition(options):
    with pytest.raises(DefinitionError) as caught:
        sql(**{"url": "shop.db"} | options)
    assert "canary" not in str(caught.value)


def test_prefix_and_environment_tell_two_databases_apart():
    cards = [
        implementation_of(each).definition()
        for each in sql("shop.db", prefix="staging", environments=["staging"], roles=["developer"])
    ]
    assert [(card.name, card.environments, card.roles, card.writes) for card in cards] == [
        (name, ["staging"], ["developer"], False) for name in ("staging_describe_database", "staging_query_database")
    ]
