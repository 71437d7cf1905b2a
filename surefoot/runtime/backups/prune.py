"""Deletes the stored results that no history or schedule in the namespace refers to, by mark and sweep."""

import asyncio
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

from google.protobuf.message import Message
from temporalio.client import Client as Temporal
from temporalio.service import RPCError, RPCStatusCode

from surefoot.core.errors import SurefootError
from surefoot.server.connection import Connection
from surefoot.storage.codec import Codec
from surefoot.storage.files import StoredResult
from surefoot.storage.payloads import store_of
from surefoot.storage.store import Store

# Any text that looks like a result's name counts as a reference, because keeping too much is harmless.
_NAME = re.compile(rb'"([0-9a-f]{64})\\*"')
_CHECKPOINT = re.compile(rb'"stored_payload":\s*"([0-9a-f]{64})"')
_READERS = 8
# A safety margin for differences between clocks, and for the delay before Temporal lists a new workflow.
_MARGIN = timedelta(minutes=5)


@dataclass
class Pruned:
    histories: int = 0
    kept: int = 0
    deleted: int = 0
    bytes: int = 0
    notes: list[str] = field(default_factory=list)


async def prune(connection: Connection, grace: timedelta, *, dry_run: bool) -> Pruned:
    store, began, pruned = store_of(connection.temporal), datetime.now(UTC), Pruned()
    files = list(store.files.scan())
    if files and _is_shared_with_other_namespace(store, connection):
        pruned.notes.append(f"The files in {store.files.folder} were left alone: another namespace has used them.")
        files = []
    rows = await asyncio.to_thread(list, store.rows.scan(store.namespace)) if store.rows else []
    references = _References(connection.temporal, store, {result.name for result in (*files, *rows)})
    try:
        await references.gather(began)
    except (SurefootError, RPCError) as error:
        raise SurefootError(f"Nothing was deleted, since {references.failed_on} could not be read. {error}") from None
    pruned.histories = references.histories
    await asyncio.to_thread(_sweep, store, files, rows, references.found, began - grace, dry_run, pruned)
    return pruned


def _is_shared_with_other_namespace(store: Store, connection: Connection) -> bool:
    has_a_server = (store.files.folder.parent / "server" / "data").exists()
    return bool(store.files.namespaces() - {store.namespace}) or (has_a_server and not connection.embedded)


def _sweep(
    store: Store,
    files: list[StoredResult],
    rows: list[StoredResult],
    marked: set[str],
    before: datetime,
    dry_run: bool,
    pruned: Pruned,
) -> None:
    for in_rows, results in ((False, files), (True, rows)):
        delete = partial(store.rows.delete, namespace=store.namespace) if in_rows and store.rows else store.files.delete
        for result in results:
            if result.name not in marked and result.put_at < before and (dry_run or delete(result.name, before)):
                pruned.deleted += 1
                pruned.bytes += result.size
            else:
                pruned.kept += 1


class _References:
    def __init__(self, temporal: Temporal, store: Store, stored: set[str]) -> None:
        self._temporal = temporal
        self._store = store
        self._stored = stored
        self.found: set[str] = set()
        self.histories = 0
        self.failed_on = "the list of runs"

    async def gather(self, began: datetime) -> None:
        await self._histories(None)
        async for listed in await self._temporal.list_schedules():
            await self._read(f"the schedule {listed.id}", self._schedule(listed.id))
        # A fork or rollback that started during the scan may refer to the results of a run that has since expired.
        await self._histories(f"StartTime >= '{(began - _MARGIN).isoformat()}'")

    async def _histories(self, query: str | None) -> None:
        # Read workflows of every type, because a user's own workflow can refer to a stored payload too.
        rows, lock = self._temporal.list_workflows(query), asyncio.Lock()

        async def read() -> None:
            while True:
                async with lock:
                    row = await anext(rows, None)
                if row is None:
                    return
                events = self._temporal.get_workflow_handle(row.id, run_id=row.run_id).fetch_history_events()
                await self._read(f"the history of {row.id}", events)
                self.histories += query is None

        readers = [asyncio.create_task(read()) for _ in range(_READERS)]
        try:
            await asyncio.gather(*readers)
        finally:
            for reader in readers:
                reader.cancel()
            await asyncio.gather(*readers, return_exceptions=True)

    async def _schedule(self, id: str) -> AsyncIterator[Message]:
        yield (await self._temporal.get_schedule_handle(id).describe()).raw_description

    async def _read(self, what: str, messages: AsyncIterator[Message]) -> None:
        try:
            async for message in messages:
                Codec(self._store.keys).decrypt(message)
                await self._mark(message.SerializeToString())
        except (SurefootError, RPCError) as error:
            # NOT_FOUND means that Temporal's retention deleted it after it was listed, which is no error.
            if not (isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND):
                self.failed_on = what
                raise

    async def _mark(self, data: bytes) -> None:
        unread = [data]
        while unread:
            text = unread.pop()
            names = {name.decode() for name in _NAME.findall(text)}
            # A stored checkpoint can refer to other results. So always fetch it, and stop the prune if it is missing.
            wanted = (names & self._stored | {name.decode() for name in _CHECKPOINT.findall(text)}) - self.found
            self.found |= wanted
            unread += [await asyncio.to_thread(self._store.get, name) for name in wanted]
