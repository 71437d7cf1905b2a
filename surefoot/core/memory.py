"""Long-term memory: what is kept for one user of one agent, and the protocol of whatever keeps it."""

import builtins
from datetime import datetime
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from surefoot.core.base import Record

MemoryKind: TypeAlias = Literal["fact", "preference", "failure"]

MAX_MEMORY_CHARACTERS = 2000


class Owner(Record):
    """Whose memory it is. Runs with no user share the user ""."""

    agent: str
    user: str = ""


class Lesson(Record):
    """Something to remember."""

    kind: MemoryKind
    key: str
    """What it is about. A newer lesson with the same key replaces an older."""
    text: str
    source: str
    """What it rests on: a call's result or failure, or the user's words."""
    writer: str
    expires_at: datetime | None = None


class Memory(Lesson):
    id: str
    agent: str
    user: str
    version: int
    written_at: datetime


@runtime_checkable
class MemoryStore(Protocol):
    """Methods block, and are called from several threads. None ever gives a replaced or an expired memory."""

    def remember(self, owner: Owner, lesson: Lesson) -> Memory:
        """Safe to repeat: the lesson that a key already holds, from the same writer, makes no new version."""
        ...

    def recall(self, owner: Owner, query: str, limit: int) -> builtins.list[Memory]:
        """The owner's memories that bear on the query, best first."""
        ...

    def list(self, owner: Owner, kind: MemoryKind | None, limit: int) -> builtins.list[Memory]:
        """Newest first."""
        ...

    def forget(self, owner: Owner, key: str | None) -> int:
        """Erase every version under one key, or with None all that the owner has. Gives the number of keys."""
        ...
