"""Long-term memory: the records that are kept for one user of one agent, and the protocol of their store."""

import builtins
from datetime import datetime
from typing import Literal, Protocol, TypeAlias, runtime_checkable
from urllib.parse import quote, unquote

from surefoot.core.base import Record

MemoryKind: TypeAlias = Literal["fact", "preference", "failure"]

MAX_MEMORY_CHARACTERS = 2000


class Owner(Record):
    """The agent and user that a memory belongs to. Runs that have no user share the user ""."""

    agent: str
    """The agent's name or, in a run with a tenant, AGENT@TENANT. So a store needs no code to keep tenants apart."""
    user: str = ""


def owner_for(agent: str, user: str | None, tenant: str | None) -> Owner:
    # An agent's name never holds "@", so a tenant's owner cannot equal an owner with no tenant.
    return Owner(agent=f"{agent}@{quote(tenant, safe='')}" if tenant else agent, user=user or "")


def agent_and_tenant(owner: Owner) -> tuple[str, str | None]:
    agent, _, tenant = owner.agent.partition("@")
    return agent, unquote(tenant) or None


class Lesson(Record):
    """A memory that has not been stored yet."""

    kind: MemoryKind
    key: str
    """The subject of the lesson. A newer lesson with the same key replaces the older lesson."""
    text: str
    source: str
    """Where the lesson comes from: a call's result or failure, or the user's words."""
    writer: str
    expires_at: datetime | None = None


class Memory(Lesson):
    """A stored memory. A new lesson under the same key replaces it, with the next `version`."""

    id: str
    agent: str
    user: str
    version: int
    written_at: datetime


UNTRUSTED = "[after untrusted text] "
"""Starts the `source` of a memory that was saved after its run read untrusted text. Any store keeps a source."""


def is_untrusted(memory: Lesson) -> bool:
    return memory.source.startswith(UNTRUSTED)


@runtime_checkable
class MemoryStore(Protocol):
    """The methods block, and are called from several threads. They never return a replaced or expired memory."""

    def remember(self, owner: Owner, lesson: Lesson) -> Memory:
        """Must be idempotent: storing the same lesson from the same writer again makes no new version."""

    def recall(self, owner: Owner, query: str, limit: int) -> builtins.list[Memory]:
        """The owner's memories that match the query, best first."""

    def list(self, owner: Owner, kind: MemoryKind | None, limit: int) -> builtins.list[Memory]:
        """Newest first."""

    def forget(self, owner: Owner, key: str | None) -> int:
        """Erase every version of one key, or of all the owner's keys if `key` is None. Returns the number of keys."""
