"""Most tests start with an empty SQLite database, and most of its cost is SQLAlchemy compiling statements.

So each test process makes the tables once, and repeats the SQL that made them. Its SQLite engines also
share their compiled statements, which each new engine would compile again. They do not wait for the disk, since no
test cuts the power.
"""

import secrets

import pytest
from sqlalchemy import event, inspect
from sqlalchemy.util import LRUCache

from surefoot.storage.database import engine, upgrade

_migrate = upgrade.apply
_statements = []
_sqlite_engine = engine._sqlite_engine


class _CompiledStatements(LRUCache):
    """SQLAlchemy's key begins with the engine's own dialect object, so this cache leaves that out."""

    def get(self, key, default=None):
        return super().get(key[1:], default)

    def __setitem__(self, key, compiled):
        super().__setitem__(key[1:], compiled)


_compiled = _CompiledStatements(1000)


def _engine_with_shared_statements(url):
    made = _sqlite_engine(url)
    made.update_execution_options(compiled_cache=_compiled)
    event.listen(made, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = OFF"))
    return made


def _apply(connection, address):
    if connection.dialect.name != "sqlite" or inspect(connection).get_table_names():
        _migrate(connection, address)
    elif not _statements:
        _migrate(connection, address)
        _statements[:] = list(connection.connection.driver_connection.iterdump())[1:-1]  # Without BEGIN and COMMIT.
    else:
        for statement in _statements:
            connection.connection.driver_connection.execute(statement)
        connection.exec_driver_sql("UPDATE surefoot_identity SET id = ?", (secrets.token_hex(6),))


@pytest.fixture(autouse=True)
def quick_new_databases(request, monkeypatch):
    if not request.node.get_closest_marker("migrations"):
        monkeypatch.setattr(upgrade, "apply", _apply)
        monkeypatch.setattr(engine, "_sqlite_engine", _engine_with_shared_statements)
