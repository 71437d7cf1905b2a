"""Changes the rows of owners and memories together with their indexes. The caller must hold the owner's lock."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select, update

from surefoot.core.base import digest, json_problem
from surefoot.core.errors import SurefootError
from surefoot.core.memory import Memory, Owner
from surefoot.memory import keywords, lessons, vectors
from surefoot.storage.database.engine import upsert
from surefoot.storage.database.tables import memories, owners

_MOST_REMOVED = 50


class OwnerRow(NamedTuple):
    number: int
    size: int
    """How many memories the owner has, expired ones included."""


def find(connection: Connection, owner: Owner, *, lock: bool = False) -> OwnerRow | None:
    query = select(owners.c.number, owners.c.size).filter_by(digest=_digest(owner))
    row = connection.execute(query.with_for_update() if lock else query).first()
    return OwnerRow(*row) if row else None


def enrol(connection: Connection, owner: Owner) -> int:
    """Lock the owner's row, creating it if needed, and return its number."""
    new = upsert(connection, owners).values(digest=_digest(owner), agent=owner.agent, user=owner.user, size=0)
    locking = new.on_conflict_do_update(index_elements=["digest"], set_={"size": owners.c.size})
    return int(connection.execute(locking.returning(owners.c.number)).scalar_one())


def add(connection: Connection, owner: int, new: Sequence[Memory]) -> None:
    values = [
        memory.model_dump(exclude={"agent", "user"})
        | {
            "key_digest": lessons.key_digest(memory.key),
            "terms": keywords.pack(lessons.wording(memory.key, memory.text)),
        }
        for memory in new
    ]
    adding = insert(memories).values(owner=owner).returning(memories.c.number, memories.c.terms, memories.c.expires_at)
    keywords.add(connection, owner, [keywords.Entry(*row) for row in connection.execute(adding, values)])
    _resize(connection, owner, len(new))


def remove(connection: Connection, owner: int, which: ColumnElement[bool]) -> int:
    """Delete the memories that match, up to a cap that keeps the transaction short. Returns how many."""
    found = select(memories.c.number, memories.c.terms, memories.c.expires_at).filter_by(owner=owner).where(which)
    entries = [keywords.Entry(*row) for row in connection.execute(found.limit(_MOST_REMOVED))]
    if numbers := [entry.memory for entry in entries]:
        keywords.remove(connection, owner, entries)
        vectors.remove(connection, owner, numbers)
        connection.execute(delete(memories).where(memories.c.number.in_(numbers)))
        _resize(connection, owner, -len(numbers))
    return len(numbers)


def remove_owner(connection: Connection, owner: int) -> None:
    keywords.remove_all(connection, owner)
    vectors.remove_all(connection, owner)
    connection.execute(delete(memories).filter_by(owner=owner))
    connection.execute(delete(owners).filter_by(number=owner))


def as_memory(owner: Owner, row: Row[*tuple[Any, ...]]) -> Memory:
    return Memory.model_validate({**row._asdict(), "agent": owner.agent, "user": owner.user})


def _resize(connection: Connection, owner: int, change: int) -> None:
    connection.execute(update(owners).filter_by(number=owner).values(size=owners.c.size + change))


def _digest(owner: Owner) -> str:
    # Refuse a bad name instead of sanitizing it, which could give two owners the same name.
    if problem := json_problem([owner.agent, owner.user]):
        raise SurefootError(f"The agent {owner.agent!r} or the user {owner.user!r} {problem}. Use plain text.")
    return digest(owner.agent, owner.user)
