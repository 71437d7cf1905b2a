"""`ctx.memory`: long-term memory, bound to the run's user and agent."""

from datetime import UTC, datetime, timedelta

from surefoot.authoring.policy import Duration, seconds
from surefoot.core.errors import DefinitionError
from surefoot.core.memory import Lesson, Memory, MemoryKind, MemoryStore, Owner

_DAY = 86400
KEEP_FOR: dict[MemoryKind, float] = {"fact": 90 * _DAY, "preference": 365 * _DAY, "failure": 30 * _DAY}


class UserMemory:
    """`ctx.memory`. Its methods block. From an async tool, call them through `asyncio.to_thread`."""

    def __init__(
        self,
        store: MemoryStore | None = None,
        owner: Owner | None = None,
        writer: str = "",
        recalled: list[Memory] | None = None,
        source_prefix: str = "",
    ) -> None:
        """Each memory that is read is added to `recalled`, so that the engine can record it in the journal."""
        self._store = store
        self._owner = owner
        self._writer = writer
        self._source_prefix = source_prefix
        self._recalled = [] if recalled is None else recalled

    def recall(self, query: str, limit: int = 8) -> list[Memory]:
        """The user's memories that match the query, best first."""
        store, owner = self._open()
        return self._record(store.recall(owner, query, limit))

    def newest(self, kind: MemoryKind | None = None, limit: int = 100) -> list[Memory]:
        """The user's newest memories, of one kind or of all kinds."""
        store, owner = self._open()
        return self._record(store.list(owner, kind, limit))

    def remember(
        self, key: str, text: str, *, kind: MemoryKind = "fact", source: str = "", keep_for: Duration | None = None
    ) -> Memory:
        """Save a memory. It replaces an earlier memory that has the same key."""
        store, owner = self._open()
        lifetime = KEEP_FOR[kind] if keep_for is None else seconds("remember", "keep_for", keep_for)
        expires_at = datetime.now(UTC) + timedelta(seconds=lifetime)
        writer, source = self._writer, self._source_prefix + (source or self._writer)
        return store.remember(
            owner, Lesson(kind=kind, key=key, text=text, source=source, writer=writer, expires_at=expires_at)
        )

    def forget(self, key: str) -> bool:
        """Delete the memory that has this key. Returns whether there was one."""
        store, owner = self._open()
        return store.forget(owner, str(key)) > 0

    def _record(self, memories: list[Memory]) -> list[Memory]:
        self._recalled += memories
        return memories

    def _open(self) -> tuple[MemoryStore, Owner]:
        if self._store is None or self._owner is None:
            raise DefinitionError("This agent has no long-term memory. Pass memory=True to Agent.")
        return self._store, self._owner
