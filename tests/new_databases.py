"""Most tests start with an empty SQLite database, and running the migrations for each would take a tenth of their time.

So each test process runs the migrations once, and repeats the SQL that they produced.
"""

import secrets

import pytest
from sqlalchemy import inspect

from surefoot.storage.database import upgrade

_migrate = upgrade.apply
_statements = []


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
