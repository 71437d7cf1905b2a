"""Gives a run's new entries as they are made, at little cost to its worker."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from datetime import timedelta

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowQueryFailedError
from temporalio.service import RPCError

from surefoot.client.chain import describe
from surefoot.client.chat.transcript import PlacedEntry
from surefoot.client.reader import RunHistory, query_journal
from surefoot.client.replay import close_terminated, replay
from surefoot.client.workers import is_stalled, missing_workers_below
from surefoot.core.entries import Closed, Entry
from surefoot.core.fold import fold
from surefoot.core.messages import JOURNAL_QUERY, JournalPage
from surefoot.core.request import next_workflow

_REST_SECONDS = 0.2
"""A query takes the worker's time, so quick steps share one. A wait, the run's end or a draft ends the rest."""
_PROBE_TIMEOUT = timedelta(seconds=4)
_PAST_THE_END = 10**9


def placed_entries(history: RunHistory) -> list[PlacedEntry]:
    ends = [*list(history.starts.values())[1:], len(history.entries)]
    return [
        PlacedEntry(execution, number, entry)
        for (execution, start), end in zip(history.starts.items(), ends, strict=True)
        for number, entry in enumerate(history.entries[start:end])
    ]


class Feed:
    """Follows a run from where `history` ends. It long-polls Temporal, and asks the worker only after a change."""

    def __init__(self, temporal: Temporal, history: RunHistory) -> None:
        self.workflow = history.workflow
        self._temporal = temporal
        self._history = history
        self._urgent = asyncio.Event()

    def hurry(self) -> None:
        self._urgent.set()

    async def lacks_worker(self) -> bool:
        """A killed worker stays listed, and a busy worker leaves tasks waiting. Only a query tells them apart."""
        described = await describe(self._temporal, self.workflow)
        if described and is_stalled(described, seconds=1):
            try:
                handle = self._temporal.get_workflow_handle(described.id)
                await handle.query(JOURNAL_QUERY, _PAST_THE_END, result_type=JournalPage, rpc_timeout=_PROBE_TIMEOUT)
            except RPCError:
                described = await describe(self._temporal, self.workflow)
                return described is not None and is_stalled(described)
            except WorkflowQueryFailedError:
                return False
        has_children = described and described.raw_description.pending_children
        return bool(has_children and await missing_workers_below(self._temporal, self.workflow))

    async def batches(self) -> AsyncGenerator[list[PlacedEntry]]:
        """Ends when the run has closed and nothing has reopened it."""
        history = self._history
        execution, known = history.execution if history.open else "", len(history.entries) - history.offset
        while True:
            if not execution:
                self.workflow, known = next_workflow(self.workflow), 0
                if history.cannot_reopen or not (reopened := await describe(self._temporal, self.workflow)):
                    return
                execution = reopened.raw_info.first_run_id or reopened.run_id
            newest: list[HistoryEvent] = []
            async with contextlib.aclosing(self._changes(execution, newest)) as changes:
                async for is_over in changes:
                    new = None if is_over else await query_journal(self._temporal, self.workflow, execution, known)
                    new = (await self._replay(execution))[known:] if new is None else new
                    yield [PlacedEntry(execution, number, entry) for number, entry in enumerate(new, known)]
                    known += len(new)
            execution, known = newest[0].workflow_execution_continued_as_new_event_attributes.new_execution_run_id, 0

    async def _changes(self, execution: str, newest: list[HistoryEvent]) -> AsyncGenerator[bool]:
        """Keep the last event in `newest`, and yield after each burst of workflow tasks. True means the end."""
        moved = asyncio.Event()

        async def poll() -> None:
            try:
                handle = self._temporal.get_workflow_handle(self.workflow, run_id=execution)
                async for event in handle.fetch_history_events(wait_new_event=True):
                    newest[:] = [event]
                    if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                        moved.set()
                    elif event.event_type == EventType.EVENT_TYPE_WORKFLOW_PROPERTIES_MODIFIED:
                        self.hurry()  # The memo changes with the run's asks.
            finally:
                moved.set()
                self.hurry()

        polling = asyncio.create_task(poll())
        try:
            while await moved.wait() and not polling.done():
                moved.clear()
                self._urgent.clear()
                yield False
                # Not `wait_for`: in Python 3.11 it loses a cancel that comes together with the result.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_REST_SECONDS):
                        await self._urgent.wait()
            polling.result()
            yield True
        finally:
            polling.cancel()
            await asyncio.gather(polling, return_exceptions=True)

    async def _replay(self, execution: str) -> list[Entry]:
        # The polled events cannot be replayed: they include retried workflow tasks that Temporal later discarded.
        history = await self._temporal.get_workflow_handle(self.workflow, run_id=execution).fetch_history()
        replayed = await replay(history, execution, self._temporal.data_converter)
        entries = replayed.entries
        if replayed.closed and not any(isinstance(entry, Closed) for entry in entries):
            return entries + close_terminated(fold(entries), *replayed.closed)
        return entries
