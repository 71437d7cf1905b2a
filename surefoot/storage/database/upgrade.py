"""Brings a database's tables up to this release, with alembic. Revisions are numbered: `versions/r0001_NAME.py`."""

import secrets
import threading
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, func, insert, inspect, select

from surefoot.core.errors import SurefootError
from surefoot.storage.database import record_tables, tables  # noqa: F401 (both add tables to `metadata`)

# Not alembic's default name, because an application that shares the database may be using that one.
VERSION_TABLE = "surefoot_version"
_VERSION = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
_MIGRATIONS = Path(__file__).with_name("migrations")
_ADVISORY_LOCK = int.from_bytes(b"surefoot")
# Alembic keeps the migration in progress in module globals.
_ALEMBIC = threading.Lock()


def is_behind(connection: Connection, address: str) -> bool:
    """Whether the database needs a migration. Raises if a newer release of Surefoot wrote it."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return True
    found = connection.scalar(select(_VERSION))
    known = _revisions()
    if found is not None and found not in known:
        raise SurefootError(
            f"The database at {address} was written by a newer Surefoot: its tables are at revision {found}, and this "
            f"release knows up to {known[-1]}. Upgrade Surefoot."
        )
    return bool(found != known[-1])


def apply(connection: Connection, address: str) -> None:
    """Migrate inside the caller's writing transaction, so that a crash leaves no table half made."""
    if connection.dialect.name == "sqlite" and not inspect(connection).has_table(VERSION_TABLE):
        # Most new databases are SQLite files. Alembic would add 0.2 seconds and 7 MB to the process that makes one.
        tables.metadata.create_all(connection, checkfirst=False)
        _VERSION.create(connection)
        connection.execute(insert(_VERSION).values(version_num=_revisions()[-1]))
        connection.execute(insert(tables.identity).values(id=secrets.token_hex(6)))
    else:
        migrate(connection, address)


def migrate(connection: Connection, address: str) -> None:
    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    if is_behind(connection, address):
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        with _ALEMBIC:
            command.upgrade(config, "head")


def _revisions() -> list[str]:
    return sorted(file.name[1:5] for file in _MIGRATIONS.glob("versions/r*.py"))
