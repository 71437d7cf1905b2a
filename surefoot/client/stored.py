"""Gives the reader the journals that the record has. If the database fails, the reader replays history instead."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

from temporalio.client import Client as Temporal

from surefoot.client.replay import Replayed
from surefoot.core.errors import SurefootError
from surefoot.core.executions import Execution
from surefoot.storage.payloads import namespace_of, store_of
from surefoot.storage.store import Store

if TYPE_CHECKING:
    from sqlalchemy import Connection

T = TypeVar("T")

# After a timeout, reads do without the database for a while.
_TIMEOUT_SECONDS = 5.0
_REST_SECONDS = 10.0
_failures: WeakKeyDictionary[Store, tuple[float, SurefootError]] = WeakKeyDictionary()


class StoredJournals:
    def __init__(self, temporal: Temporal) -> None:
        self._temporal = temporal
        self._store = store_of(temporal)

    async def chains(self, run: str) -> list[list[Execution]]:
        """The executions of each recorded run with this id, newest run first. Raises if the database fails."""
        if not self._store.has_database:
            return []
        from surefoot.storage import journals

        namespace = await namespace_of(self._temporal)
        return await self._read(lambda connection: journals.chains_of(connection, namespace, run))

    async def load(self, execution: Execution) -> Replayed:
        from surefoot.storage import journals

        entries = await self._read(lambda connection: journals.load(connection, self._store.keys, execution))
        if len(entries) < execution.length:
            raise SurefootError(f"The record of {execution.workflow} was erased while it was being read.")
        return Replayed(execution.id, execution.previous, entries, [], execution.closed, execution.finished)

    async def _read(self, query: Callable[["Connection"], T]) -> T:
        from surefoot.storage.database.engine import DatabaseTimeout, DatabaseUnavailable

        if (failure := _failures.get(self._store)) and time.monotonic() < failure[0]:
            raise DatabaseUnavailable(str(failure[1]))
        try:
            return await self._store.database.read(query, _TIMEOUT_SECONDS)
        except DatabaseTimeout as error:
            _failures[self._store] = time.monotonic() + _REST_SECONDS, error
            raise
