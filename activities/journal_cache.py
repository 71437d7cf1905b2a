"""The worker's bounded cache of journals. With it, a workflow sends an activity only the newest entries."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import timedelta

from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import TimeoutType
from temporalio.api.workflowservice.v1 import ResetStickyTaskQueueRequest
from temporalio.service import RPCError

from surefoot.client.live import LIVE, Watched
from surefoot.core.entries import Entry
from surefoot.core.fold import apply
from surefoot.core.messages import JOURNAL_QUERY, JournalPage, JournalTail, chain_digest
from surefoot.core.state import State

_MAX_RUNS = 500
_MAX_BYTES = 16_000_000
# A worker is not told when a run closes or starts to wait, so a journal is dropped after this long unused.
_IDLE_SECONDS = 120


@dataclass
class _Journal:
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
        self._journals: OrderedDict[str, _Journal] = OrderedDict()

    def is_ready(self, tail: JournalTail) -> bool:
        """Whether `state` can answer at once, with no query."""
        journal = self._journals.get(activity.info().workflow_run_id or "")
        if journal is None:
            return tail.start == 0 or bool(_in_this_process(tail))
        is_known = journal.digests[tail.start : tail.start + 1] == [tail.digest] or bool(_in_this_process(tail))
        return is_known and not journal.lock.locked()

    async def state(self, tail: JournalTail) -> State:
        """The calling run's state, at the end of `tail` or later. It is shared, and can change at the next `await`."""
        key = activity.info().workflow_run_id or ""
        if key not in self._journals:
            self._journals[key] = _Journal()
        journal = self._journals[key]
        self._journals.move_to_end(key)
        journal.used_at = time.monotonic()
        async with journal.lock:
            fresh = len(journal) == 0
            await self._fetch(journal, tail)
            if journal.digests[tail.start] != tail.digest and not fresh:
                journal.state, journal.digests, journal.size = State(), [""], 0
                await self._fetch(journal, tail)
            # Accept the workflow's digest, because an older release may have computed it differently.
            journal.digests[tail.start] = tail.digest
            journal.extend(tail.entries[len(journal) - tail.start :])
        self._trim()
        return journal.state

    async def _fetch(self, journal: _Journal, tail: JournalTail) -> None:
        length = tail.start
        if len(journal) < length and (live := _in_this_process(tail)):
            journal.extend(live.copies(len(journal), length))
        if len(journal) < length and activity.info().attempt > 1:
            await _bypass_lost_worker()
        while len(journal) < length:
            info = activity.info()
            handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
            page = await handle.query(
                JOURNAL_QUERY, len(journal), result_type=JournalPage, rpc_timeout=timedelta(seconds=30)
            )
            if not page.entries:
                raise RuntimeError("The run's journal is shorter than the run said.")
            # A query can return entries of a workflow task that later fails. Only the first `length` are committed.
            journal.extend(page.entries[: length - len(journal)])

    def _trim(self) -> None:
        size = sum(journal.size for journal in self._journals.values())
        while len(self._journals) > 1:
            idle = time.monotonic() - next(iter(self._journals.values())).used_at > _IDLE_SECONDS
            if not (idle or len(self._journals) > _MAX_RUNS or size > _MAX_BYTES):
                break
            size -= self._journals.popitem(last=False)[1].size


def _in_this_process(tail: JournalTail) -> Watched | None:
    """The workflow's own journal, if this worker has it with exactly the entries that come before the tail."""
    live = LIVE.get(activity.info().workflow_run_id or "")
    return live if live and live.has(tail.start, tail.digest) else None


async def _bypass_lost_worker() -> None:
    """Temporal sends a query to the run's last worker first. If that worker was lost, the query would wait 2 s."""
    info, temporal = activity.info(), activity.client()
    execution = WorkflowExecution(workflow_id=info.workflow_id or "", run_id=info.workflow_run_id or "")
    with contextlib.suppress(RPCError):  # The query works without this.
        described = await temporal.get_workflow_handle(execution.workflow_id, run_id=execution.run_id).describe()
        failures = [each.last_failure for each in described.raw_description.pending_activities]
        if any(each.timeout_failure_info.timeout_type == TimeoutType.TIMEOUT_TYPE_HEARTBEAT for each in failures):
            request = ResetStickyTaskQueueRequest(namespace=temporal.namespace, execution=execution)
            await temporal.workflow_service.reset_sticky_task_queue(request)
