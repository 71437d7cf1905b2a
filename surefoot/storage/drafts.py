"""The drafts of replies in the database: one row for each chat whose model is writing. This imports SQLAlchemy."""

import uuid
from collections.abc import Iterable
from datetime import UTC, datetime

from sqlalchemy import Connection, delete, select, update

from surefoot.core.base import digest
from surefoot.core.chat import Draft
from surefoot.storage.database.engine import upsert
from surefoot.storage.database.tables import drafts
from surefoot.storage.journals import seal, unseal
from surefoot.storage.keys import Keys


def name_of(namespace: str, run: str) -> str:
    return digest(namespace, run)


def claim(connection: Connection, keys: Keys, name: str, began: datetime, expires_at: datetime, draft: Draft) -> None:
    """Give the row to the attempt that began at this time, unless a later attempt has it."""
    remove_expired(connection)
    row = {"began": began, "expires_at": expires_at, **_content(keys, name, draft)}
    insert = upsert(connection, drafts).values(name=name, **row)
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=row, where=drafts.c.began <= began))


def write(connection: Connection, keys: Keys, name: str, began: datetime, draft: Draft | None) -> None:
    """Change or remove the attempt's own row. So an attempt that was replaced or erased, and goes on, does nothing."""
    statement = update(drafts).values(_content(keys, name, draft)) if draft else delete(drafts)
    connection.execute(statement.filter_by(name=name, began=began))


def versions(connection: Connection, names: Iterable[str]) -> dict[str, str]:
    rows = connection.execute(select(drafts.c.name, drafts.c.version).where(drafts.c.name.in_(names)))
    return {row.name: row.version for row in rows}


def load(connection: Connection, keys: Keys, names: Iterable[str]) -> dict[str, tuple[str, Draft]]:
    rows = connection.execute(select(drafts).where(drafts.c.name.in_(names)))
    return {row.name: (row.version, Draft.model_validate_json(unseal(keys, row.data, row.name))) for row in rows}


def remove(connection: Connection, name: str) -> None:
    connection.execute(delete(drafts).filter_by(name=name))


def remove_expired(connection: Connection) -> None:
    """Remove what killed workers have left."""
    connection.execute(delete(drafts).where(drafts.c.expires_at < datetime.now(UTC)))


def _content(keys: Keys, name: str, draft: Draft) -> dict[str, object]:
    return {"version": uuid.uuid4().hex, "data": seal(keys, draft.model_dump_json().encode(), name)}
