"""Long-term memory in a dry run. Reads are real, and changes are accepted but not saved."""

import builtins
from datetime import UTC, datetime

from surefoot.core.memory import Lesson, Memory, MemoryKind, MemoryStore, Owner


class DryRunMemory:
    def __init__(self, store: MemoryStore) -> None:
        self._store = store

    def remember(self, owner: Owner, lesson: Lesson) -> Memory:
        return Memory(**dict(lesson), **dict(owner), id="stub", version=1, written_at=datetime.now(UTC))

    def recall(self, owner: Owner, query: str, limit: int) -> builtins.list[Memory]:
        return self._store.recall(owner, query, limit)

    def list(self, owner: Owner, kind: MemoryKind | None, limit: int) -> builtins.list[Memory]:
        return self._store.list(owner, kind, limit)

    def forget(self, owner: Owner, key: str | None) -> int:
        return 0
