"""The store of long-term memory. Importing this package is cheap: the database's libraries load when one is opened."""

from typing import TYPE_CHECKING

from surefoot.core.memory import Lesson, Memory, MemoryStore, Owner
from surefoot.environment import settings

if TYPE_CHECKING:
    from surefoot.memory.store import SqlMemory

__all__ = ["Lesson", "Memory", "MemoryStore", "Owner", "open_store"]


def open_store(url: str | None = None) -> "SqlMemory":
    """The store at this URL, else at SUREFOOT_DATABASE_URL, else in Surefoot's home. Close it when you are done."""
    from surefoot.memory.store import open_memory
    from surefoot.storage.database.engine import Database

    return open_memory(Database(url or settings.database_url()))
