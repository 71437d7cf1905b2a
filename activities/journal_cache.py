"""The worker's bounded cache of journals, which lets the workflow send only what is new."""

import asyncio
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import timedelta

from temporalio import activity

from surefoot.core.entries import Entry
from surefoot.core.fold import apply
from surefoot.core.messages import JOURNAL_QUERY, JournalPage, JournalTail, chain_digest
from surefoot.core.state import State

_MAX_RUNS = 500
_MAX_BYTES = 16_000_000
# No activity hears that a run has closed or begun to wait, so its journal goes when it has not been used for this long.
_IDLE_SECONDS = 120


@dataclass
class _Known:
    state: State = field(default_factory=State)
    digests: list[str] = field(default_factory=lambda: [""])
    size: int = 0
    used_at: float = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __len__(self) -> int:
        return len(self.digests) - 1

    def extend(self, entries: list[Entry]) -> None:
        for entry in entries:
            encoded = entry.model_dump_json().encode()
            apply(self.state, entry)
            self.digests.append(chain_digest(self.digests[-1], encoded))
            self.size += len(encoded)


class JournalCache:
    def __init__(self) -> None:
        self._known: OrderedDict[str, _Known] = OrderedDict()

    def follows(self, tail: JournalTail) -> bool:
        """Whether `state` can answer at once, with no query."""
        known = self._known.get(activity.info().workflow_run_id or "")
        if known is None:
            return tail.start == 0
        return not known.lock.locked() and known.digests[tail.start : tail.start + 1] == [tail.digest]

    async def state(self, tail: JournalTail) -> State:
        """The state of the calling run, at the end of `tail` or later. Use it before the next `await`."""
        key = activity.info().workflow_run_id or ""
        known = self._known.setdefault(key, _Known())
        self._known.move_to_end(key)
        known.used_at = time.monotonic()
        async with known.lock:
            fresh = len(known) == 0
            await self._fetch(known, tail.start)
            if known.digests[tail.start] != tail.digest and not fresh:
                known.state, known.digests, known.size = State(), [""], 0
                await self._fetch(known, tail.start)
            # What the workflow itself just gave is right, even if an older release digested it differently.
            known.digests[tail.start] = tail.digest
            known.extend(tail.entries[len(known) - tail.start :])
        self._trim()
        return known.state

    async def _fetch(self, known: _Known, length: int) -> None:
        while len(known) < length:
            info = activity.info()
            handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
            page = await handle.query(
                JOURNAL_QUERY, len(known), result_type=JournalPage, rpc_timeout=timedelta(seconds=30)
            )
            if not page.entries:
                raise RuntimeError("The run's journal is shorter than the run said.")
            # A query can show entries of a workflow task that later fails. Those up to `length` are committed.
            known.extend(page.entries[: length - len(known)])

    def _trim(self) -> None:
        size = sum(known.size for known in self._known.values())
        while len(self._known) > 1:
            idle = time.monotonic() - next(iter(self._known.values())).used_at > _IDLE_SECONDS
            if not (idle or len(self._known) > _MAX_RUNS or size > _MAX_BYTES):
                break
            size -= self._known.popitem(last=False)[1].size
