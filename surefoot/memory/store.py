"""Long-term memory in SQLite or PostgreSQL."""

import builtins
import secrets
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from sqlalchemy import select

from surefoot.core.base import sanitize_text
from surefoot.core.memory import Lesson, Memory, MemoryKind, Owner
from surefoot.environment import settings
from surefoot.memory import keywords, rows
from surefoot.memory.embedders import VARIABLE, Embedder, named_embedder
from surefoot.memory.pgvector import require_pgvector
from surefoot.memory.semantic import SemanticIndex
from surefoot.storage.database.engine import Database
from surefoot.storage.database.tables import memories, owners, unexpired

MAX_RECALLED = 1000
# An expired memory stays hidden for this long, so that a new memory with its key continues its version numbers.
_KEPT_EXPIRED = timedelta(days=30)
_LEAST_FUSED = 20
_RANK_OFFSET = 10


class SqlMemory:
    """A `MemoryStore`. Any number of threads may share one, and any number of processes its database."""

    def __init__(self, database: Database, embedder: Embedder | None) -> None:
        self._database = database
        self._semantic = SemanticIndex(database, embedder) if embedder else None

    def remember(self, owner: Owner, lesson: Lesson) -> Memory:
        """Store a lesson. It replaces the owner's memory that has the same key."""
        lesson = rows.validate(lesson)
        under_key = memories.c.key_digest == rows.key_digest(lesson.key)
        with self._database.writing() as connection:
            number = rows.enrol(connection, owner)
            now = datetime.now(UTC)
            row = connection.execute(select(memories).filter_by(owner=number).where(under_key)).first()
            held = rows.as_memory(owner, row) if row else None
            if held and rows.repeats(held, lesson):
                if held.expires_at == lesson.expires_at:
                    return held
                memory = held.model_copy(update={"expires_at": lesson.expires_at})
            else:
                memory = Memory(
                    **lesson.model_dump(),
                    id=f"m-{secrets.token_hex(8)}",
                    agent=owner.agent,
                    user=owner.user,
                    version=held.version + 1 if held else 1,
                    written_at=now,
                )
            if held:
                rows.remove(connection, number, under_key)
            rows.remove(connection, number, memories.c.expires_at < now - _KEPT_EXPIRED)
            rows.add(connection, number, [memory])
        if self._semantic:
            self._semantic.embed_later(number)
        return memory

    def recall(self, owner: Owner, query: str, limit: int) -> builtins.list[Memory]:
        """The owner's memories that match the query, best first."""
        query, limit = sanitize_text(query).strip(), min(limit, MAX_RECALLED)
        with self._database.reading() as connection:
            account = rows.find(connection, owner)
        if account is None or limit < 1 or not query:
            return []
        depth = max(limit, _LEAST_FUSED)
        # Outside a transaction: the embedder may take seconds.
        by_meaning = self._semantic.search(account.number, query, depth) if self._semantic else []
        with self._database.reading() as connection:
            best = _fused(keywords.search(connection, account.number, account.size, query, depth), by_meaning)
            wanted = select(memories).where(memories.c.number.in_(best), unexpired(memories))
            found = {row.number: row for row in connection.execute(wanted) if row.owner == account.number}
        return [rows.as_memory(owner, found[number]) for number in best if number in found][:limit]

    def list(self, owner: Owner, kind: MemoryKind | None, limit: int) -> builtins.list[Memory]:
        """The owner's newest memories, of one kind or of all kinds."""
        with self._database.reading() as connection:
            account = rows.find(connection, owner)
            if account is None or limit < 1:
                return []
            query = select(memories).filter_by(owner=account.number).where(unexpired(memories))
            if kind:
                query = query.filter_by(kind=kind)
            newest = query.order_by(memories.c.number.desc()).limit(min(limit, account.size))
            return [rows.as_memory(owner, row) for row in connection.execute(newest)]

    def forget(self, owner: Owner, key: str | None) -> int:
        """Erase the key's memory, or with no key all of the owner's. Returns how many, including expired memories."""
        with self._database.writing() as connection:
            account = rows.find(connection, owner, lock=True)
            if account is None:
                return 0
            erased = account.size
            if key is not None:
                erased = rows.remove(connection, account.number, memories.c.key_digest == rows.key_digest(key))
            if erased == account.size:
                rows.remove_owner(connection, account.number)
        if erased:
            self._database.truncate_wal()
        return erased

    def count(self, owner: Owner) -> int:
        """How many memories the owner has, including expired ones."""
        with self._database.reading() as connection:
            account = rows.find(connection, owner)
        return account.size if account else 0

    def owners(self) -> builtins.list[Owner]:
        """Every owner with stored memories, even expired ones, sorted by agent and then user."""
        with self._database.reading() as connection:
            names = connection.execute(select(owners.c.agent, owners.c.user))
            return [Owner(agent=agent, user=user) for agent, user in sorted(map(tuple, names))]

    def close(self) -> None:
        """Close the connections to the database."""
        if self._semantic:
            self._semantic.close()
        self._database.close()


def open_memory(database: Database) -> SqlMemory:
    """The memory store in this database, with the embedder that SUREFOOT_EMBEDDINGS names."""
    setting = settings.text(VARIABLE)
    embedder = named_embedder(setting) if setting else None
    database.open()
    if embedder:
        require_pgvector(database)
    return SqlMemory(database, embedder)


def _fused(*rankings: list[int]) -> list[int]:
    """Reciprocal rank fusion. A tie goes to the earlier ranking."""
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, number in enumerate(ranking, start=_RANK_OFFSET):
            scores[number] += 1 / rank
    return sorted(scores, key=scores.__getitem__, reverse=True)
