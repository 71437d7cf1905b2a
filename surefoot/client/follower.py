"""Gives a run's new entries as they are made, to `watch` and to `chat`, at little cost to the run's worker."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from datetime import timedelta

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowHistoryEventFilterType, WorkflowQueryFailedError
from temporalio.service import RPCError

from surefoot.client.chain import describe
from surefoot.client.changes import Progress, poll_history
from surefoot.client.live import LIVE, Watched
from surefoot.client.reader import PlacedEntry, RunHistory
from surefoot.client.replay import replay_execution
from surefoot.core.entries import Closed, Entry
from surefoot.core.messages import JOURNAL_QUERY, JournalPage
from surefoot.core.names import next_workflow

_THROTTLE_SECONDS = 0.2
_QUERY_TIMEOUT = timedelta(seconds=2)


async def entries_until_closed(temporal: Temporal, history: RunHistory) -> AsyncGenerator[Entry]:
    """The entries so far, and then each new one, until the run closes."""
    for entry in history.entries:
        yield entry
    if history.open:
        async with contextlib.aclosing(Follower(temporal, history).batches()) as batches:
            async for batch in batches:
                for placed in batch:
                    yield placed.entry
                    if isinstance(placed.entry, Closed):
                        return


class Follower:
    """Follows a run from where `history` ends. It reads the journal after each workflow task.

    Each poll and each query slows the run a little. So while the run is busy, the follower sleeps between two reads.
    """

    def __init__(self, temporal: Temporal, history: RunHistory) -> None:
        self.workflow = history.workflow
        """The workflow that is being followed."""
        self._temporal = temporal
        self._history = history
        self._wake = asyncio.Event()

    def wake(self) -> None:
        """End the sleep between two reads, because the caller needs newer entries now."""
        self._wake.set()

    async def batches(self) -> AsyncGenerator[list[PlacedEntry]]:
        """Ends when the run has closed and nothing has reopened it."""
        history = self._history
        execution, known = (history.execution, len(history.entries) - history.offset) if history.open else ("", 0)
        while execution := execution or await self._go_to_reopened():
            journal = _Journal(self._temporal, self.workflow, execution, known)
            async with contextlib.aclosing(self._changes(execution)) as changes:
                async for progress in changes:
                    yield await journal.read_new(progress)
            execution, known = progress.next_execution, 0

    async def _go_to_reopened(self) -> str:
        """The first execution of the run's next workflow, or "" if there is none."""
        workflow = next_workflow(self.workflow)
        if self._history.cannot_reopen or not (reopened := await describe(self._temporal, workflow)):
            return ""
        self.workflow = workflow
        return reopened.raw_info.first_run_id or reopened.run_id

    async def _changes(self, execution: str) -> AsyncGenerator[Progress]:
        """Yields after new workflow tasks, and at the end of the execution."""
        reported, ending = 0, None
        try:
            async with contextlib.aclosing(poll_history(self._temporal, self.workflow, execution)) as polls:
                async for progress in polls:
                    if progress.task_event == reported and not progress.has_ended:
                        continue
                    # The first page may end with a busy time that is long over.
                    is_busy, reported = reported and progress.is_busy, progress.task_event
                    self._wake.clear()
                    yield progress
                    if is_busy and not (progress.has_ended or progress.has_backlog):
                        ending = ending or asyncio.create_task(self._wake_at_end(execution))
                        # Not `wait_for`: in Python 3.11 it loses a cancel that comes together with the result.
                        with contextlib.suppress(TimeoutError):
                            async with asyncio.timeout(0 if ending.done() else _THROTTLE_SECONDS):
                                await self._wake.wait()
        finally:
            if ending:
                ending.cancel()
                await asyncio.gather(ending, return_exceptions=True)

    async def _wake_at_end(self, execution: str) -> None:
        handle = self._temporal.get_workflow_handle(self.workflow, run_id=execution)
        only_the_end = WorkflowHistoryEventFilterType.CLOSE_EVENT
        await anext(handle.fetch_history_events(wait_new_event=True, event_filter_type=only_the_end))
        self.wake()


class _Journal:
    """Reads one execution's journal from the cheapest source: a worker in this process, a query, or a replay."""

    def __init__(self, temporal: Temporal, workflow: str, execution: str, known: int) -> None:
        self._temporal, self._workflow, self._execution, self._known = temporal, workflow, execution, known
        self._live: Watched | None = None
        self._is_closed = False

    async def read_new(self, progress: Progress) -> list[PlacedEntry]:
        if self._is_closed:
            return []
        entries = self._from_this_process(progress)
        if progress.has_ended:
            # A workflow that rolled over or was terminated has no `Closed`. Only its history says where it stopped.
            entries = entries if entries and isinstance(entries[-1], Closed) else None
        elif entries is None:
            entries = await self._query()
        if entries is None:
            entries = await self._replay()
        if entries and not self._known:
            # The workflow knows the time of its start only rounded, and a trace has the exact time.
            entries[0] = entries[0].model_copy(update={"at": progress.started_at})
        placed = [PlacedEntry(self._execution, number, entry) for number, entry in enumerate(entries, self._known)]
        self._known += len(entries)
        self._is_closed = any(isinstance(entry, Closed) for entry in entries)
        return placed

    def _from_this_process(self, progress: Progress) -> list[Entry] | None:
        # Keep a reference to the journal, because the worker drops it as the execution ends.
        live = self._live = LIVE.get(self._execution, self._live)
        if live and (length := live.length_after(progress.task)) is not None:
            return live.copies(self._known, length)
        return None

    async def _query(self) -> list[Entry] | None:
        """None if no worker answers."""
        handle = self._temporal.get_workflow_handle(self._workflow, run_id=self._execution)
        entries: list[Entry] = []
        try:
            while True:
                start = self._known + len(entries)
                page = await handle.query(JOURNAL_QUERY, start, result_type=JournalPage, rpc_timeout=_QUERY_TIMEOUT)
                entries += page.entries
                if self._known + len(entries) >= page.length:
                    return entries
        except (RPCError, WorkflowQueryFailedError):
            return None

    async def _replay(self) -> list[Entry]:
        history = RunHistory(self._workflow, queue="")
        history.add(await replay_execution(self._temporal, self._workflow, self._execution))
        return history.entries[self._known :]
