"""Opening a database: where it is, its migrations, and what goes wrong."""

import contextlib
import socket
import subprocess
import sys
import traceback

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, make_url

from surefoot.core.errors import SurefootError
from surefoot.memory import open_store
from surefoot.memory.pgvector import require_pgvector
from surefoot.memory.store import SqlMemory
from surefoot.storage.database import upgrade
from surefoot.storage.database.engine import Database, DatabaseUnavailable
from surefoot.storage.database.record_tables import metadata
from surefoot.storage.database.upgrade import VERSION_TABLE
from surefoot.storage.store import Store
from tests.memory.support import BUYER, lesson, recalled

PASSWORD = "hunter2"
# The writers are forked, so that only one process pays for the imports.
WRITERS = """
import multiprocessing, os, sys
import alembic.command, surefoot.memory.store
from surefoot.core.memory import Lesson, Owner

def write(writer):
    all_ready.wait(60)
    store = surefoot.memory.open_store(sys.argv[1])
    given = Lesson(kind="fact", key="town", text="Leeds", source="", writer=writer)
    os.write(1, b"%d " % store.remember(Owner(agent="shop", user="buyer"), given).version)
    store.close()

forking = multiprocessing.get_context("fork")
all_ready = forking.Barrier(3)
for writer in "abc":
    forking.Process(target=write, args=[writer]).start()
"""


def refusal(url):
    """All that a log would show of the error."""
    with pytest.raises(SurefootError) as raised:
        open_store(url)
    shown = "".join(traceback.format_exception(raised.value))
    assert PASSWORD not in shown
    return shown


pytestmark = pytest.mark.migrations


def test_database_is_the_given_else_the_environments_else_a_private_file_at_home(tmp_path, monkeypatch):
    open_store().close()
    monkeypatch.setenv("SUREFOOT_DATABASE_URL", f"sqlite:///{tmp_path}/new/variable.db")
    open_store().close()
    open_store(f"sqlite:///{tmp_path}/given.db").close()
    modes = {file.relative_to(tmp_path).as_posix(): file.stat().st_mode & 0o777 for file in tmp_path.rglob("*.db")}
    assert modes == {"home/surefoot.db": 0o600, "new/variable.db": 0o600, "given.db": 0o600}


def test_processes_that_open_a_new_database_at_once_all_write(url, opened):
    versions = subprocess.check_output([sys.executable, "-c", WRITERS, url], text=True)
    assert sorted(versions.split()) == ["1", "2", "3"]
    assert [memory.version for memory in opened().recall(BUYER, "Leeds", 5)] == [3]


@pytest.mark.filterwarnings("ignore:Did not recognize type 'vector'")
def test_migrations_make_the_tables_that_the_code_expects(url):
    with contextlib.closing(Database(url)) as database, database.reading() as connection:
        options = {"version_table": VERSION_TABLE, "compare_type": False}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []


def test_new_sqlite_file_has_exactly_what_the_migrations_make():
    def made_by(step):
        engine = create_engine("sqlite://")
        with engine.begin() as connection:
            step(connection, "here")
            rows = {name: len(connection.execute(each.select()).all()) for name, each in metadata.tables.items()}
            schema = connection.exec_driver_sql(f"SELECT sql FROM sqlite_master WHERE name != '{VERSION_TABLE}'")
            made = set(schema.scalars()), rows, upgrade.is_behind(connection, "here")
        engine.dispose()
        return made

    assert made_by(upgrade.apply) == made_by(upgrade.migrate)


def test_database_connects_on_first_use_and_one_user_closing_it_does_not_stop_the_others(tmp_path):
    store = Store(tmp_path)
    memory = SqlMemory(store.database, None)
    assert not (tmp_path / "surefoot.db").exists()
    memory.remember(BUYER, lesson("town", "Leeds"))
    memory.close()
    with contextlib.closing(store.database) as database, database.reading() as connection:
        assert connection.exec_driver_sql("SELECT text FROM surefoot_memories").scalar() == "Leeds"


def test_database_from_a_newer_release_is_refused(url):
    with contextlib.closing(Database(url)) as database, database.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    assert "newer Surefoot" in refusal(url)


@pytest.mark.parametrize(
    ("bad", "remedy"),
    [
        (PASSWORD, "is not a URL"),
        (f"postgresql://buyer:{PASSWORD}/shop", "is not a URL"),
        (f"postgresql://buyer:x@{PASSWORD}@db.invalid/shop", "write @ as %40"),
        (f"postgresql://db.invalid:5432/shop?password=x@{PASSWORD}", "write @ as %40"),
        (f"mysql://buyer:{PASSWORD}@db.invalid/shop", "Write it as postgresql://"),
        ("sqlite://", "must name a file"),
        ("sqlite:///:memory:", "must name a file"),
    ],
)
def test_bad_url_is_refused_without_its_password(bad, remedy):
    assert remedy in refusal(bad)


def test_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("My notes. " * 100)
    for path in (notes, notes / "below.db", tmp_path / "."):
        assert "a SQLite file that you can write" in refusal(f"sqlite:///{path}")
    assert notes.read_text() == "My notes. " * 100


def test_missing_driver_is_named(monkeypatch, postgres):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "pip install '.[postgres]'" in refusal(postgres.url())


def test_server_that_is_down_or_refuses_is_named_without_the_password(postgres):
    assert "authentication failed" in refusal(postgres.url().replace(postgres.password, PASSWORD))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{deaf.getsockname()[1]}/shop"
        for url in (f"postgres://buyer:{PASSWORD}@{place}", f"postgresql://{place}?password={PASSWORD}"):
            assert f"Cannot use the database at postgresql://{place}: " in refusal(url)


def test_only_memory_by_meaning_needs_pgvector(postgres):
    name = make_url(postgres.create_database()).database
    postgres.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; ALTER DATABASE {name} OWNER TO {name}")
    url = f"postgresql://{name}:{PASSWORD}@127.0.0.1:{postgres.port}/{name}"
    with contextlib.closing(open_store(url)) as store:
        assert store.remember(BUYER, lesson("town", "Leeds")).version == 1
    with contextlib.closing(Database(url)) as database:
        with pytest.raises(SurefootError, match="superuser run CREATE EXTENSION vector"):
            require_pgvector(database)
        postgres.execute("CREATE EXTENSION vector", name)
        require_pgvector(database)
        with database.reading() as connection:
            assert connection.exec_driver_sql("SELECT vector <=> '[1]' FROM surefoot_vectors").all() == []


def test_store_outlives_an_outage(postgres):
    url = postgres.create_database()
    name = make_url(url).database
    with contextlib.closing(open_store(url)) as store:
        store.remember(BUYER, lesson("town", "Leeds"))
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        postgres.execute(f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'")
        with pytest.raises(DatabaseUnavailable, match="the server is up"):
            recalled(store, "Leeds")
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert recalled(store, "Leeds") == ["town"]


def test_importing_the_package_loads_no_database_library():
    code = "import sys, surefoot.memory; print({'sqlalchemy', 'alembic', 'numpy', 'psycopg'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
