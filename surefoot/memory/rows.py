"""Validates lessons, and changes the rows of owners and memories together with their indexes.

The caller of a function that changes rows must hold the owner's lock.
"""

import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select, update

from surefoot.core.base import digest, json_problem, sanitize_text
from surefoot.core.errors import SurefootError
from surefoot.core.memory import MAX_MEMORY_CHARACTERS, Lesson, Memory, Owner
from surefoot.memory import keywords, vectors
from surefoot.storage.database.engine import upsert
from surefoot.storage.database.tables import memories, owners

MAX_KEY_CHARACTERS = 500
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_MOST_REMOVED = 50


def validate(lesson: Lesson) -> Lesson:
    """The lesson as it will be stored."""
    for field, value, most in (("key", lesson.key, MAX_KEY_CHARACTERS), ("text", lesson.text, MAX_MEMORY_CHARACTERS)):
        if not value.strip():
            raise SurefootError(f"A memory's {field} is empty. Give it one.")
        if len(value) > most:
            raise SurefootError(f"A memory's {field} has {len(value):,} characters. Shorten it to {most:,} or fewer.")
    if lesson.expires_at and lesson.expires_at.utcoffset() is None:
        raise SurefootError(f"A memory's expiry, {lesson.expires_at}, has no time zone. Give it one, such as UTC.")
    return Lesson(
        kind=lesson.kind,
        key=sanitize_text(lesson.key),
        text=sanitize_text(lesson.text),
        source=_truncated(lesson.source),
        writer=_truncated(lesson.writer),
        expires_at=lesson.expires_at and min(max(lesson.expires_at, _EARLIEST), _LATEST).astimezone(UTC),
    )


def key_digest(key: str) -> str:
    """The same for keys that differ only in case, spacing or the width of their characters."""
    return digest("".join(unicodedata.normalize("NFKC", sanitize_text(key)).casefold().split()))


def repeats(held: Lesson, lesson: Lesson) -> bool:
    """Whether the lesson is already stored. Expiry is ignored, because "30 days from now" differs on each retry."""
    return all(getattr(held, field) == getattr(lesson, field) for field in ("kind", "text", "source", "writer"))


def wording(key: str, text: str) -> str:
    """The text that is indexed and embedded for a memory."""
    return f"{key}: {text}"


def _truncated(text: str) -> str:
    return sanitize_text(text if len(text) <= MAX_MEMORY_CHARACTERS else text[: MAX_MEMORY_CHARACTERS - 1] + "…")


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
            "key_digest": key_digest(memory.key),
            "terms": keywords.pack(wording(memory.key, memory.text)),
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
