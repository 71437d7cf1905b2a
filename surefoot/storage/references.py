"""Finds which stored results the histories, schedules and recorded runs of a namespace refer to."""

import asyncio
import re
from collections.abc import AsyncIterator
from datetime import datetime, timedelta

from google.protobuf.message import Message
from temporalio.client import Client as Temporal
from temporalio.service import RPCError, RPCStatusCode

from surefoot.core.errors import SurefootError
from surefoot.storage.codec import Codec
from surefoot.storage.store import Store

# Any text that looks like a result's name counts as a reference, because keeping too much is harmless.
_NAME = re.compile(rb'"([0-9a-f]{64})\\*"')
_CHECKPOINT = re.compile(rb'"stored_payload":\s*"([0-9a-f]{64})"')
_READERS = 8
# A safety margin for differences between clocks, and for the delay before Temporal lists a new workflow.
_MARGIN = timedelta(minutes=5)


class References:
    def __init__(self, temporal: Temporal, store: Store, stored: set[str]) -> None:
        self._temporal = temporal
        self._store = store
        self.stored = stored
        self.found: set[str] = set()
        self.histories = 0
        self.failed_on = "the list of runs"

    async def gather(self, began: datetime) -> None:
        await self._histories(None)
        async for listed in await self._temporal.list_schedules():
            await self._read(f"the schedule {listed.id}", self._schedule(listed.id))
        await self._record()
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

    async def _record(self) -> None:
        """A run that Temporal has deleted can still be read and rolled back, so its results are still needed."""
        if not self._store.has_database:
            return
        from surefoot.storage import journals

        def page(after: tuple[str, int]) -> dict[tuple[str, int], bytes]:
            with self._store.database.reading() as connection:
                return journals.scan(connection, self._store.keys, self._store.namespace, after)

        self.failed_on, after = "the record", ("", 0)
        while pieces := await asyncio.to_thread(page, after):
            for data in pieces.values():
                await self.mark(data)
            after = next(reversed(pieces))
        self.failed_on = "the list of runs"

    async def _schedule(self, id: str) -> AsyncIterator[Message]:
        yield (await self._temporal.get_schedule_handle(id).describe()).raw_description

    async def _read(self, what: str, messages: AsyncIterator[Message]) -> None:
        try:
            async for message in messages:
                await self.mark_message(message)
        except (SurefootError, RPCError) as error:
            # NOT_FOUND means that Temporal's retention deleted it after it was listed, which is no error.
            if not (isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND):
                self.failed_on = what
                raise

    async def mark_message(self, message: Message) -> None:
        Codec(self._store.keys).decrypt(message)
        await self.mark(message.SerializeToString())

    async def mark(self, data: bytes) -> None:
        unread = [data]
        while unread:
            text = unread.pop()
            names = {name.decode() for name in _NAME.findall(text)}
            # A stored checkpoint can refer to other results. So always fetch it, and stop the prune if it is missing.
            wanted = (names & self.stored | {name.decode() for name in _CHECKPOINT.findall(text)}) - self.found
            self.found |= wanted
            unread += [await asyncio.to_thread(self._store.get, name) for name in wanted]
