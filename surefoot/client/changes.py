"""Waits for a workflow to change, with no worker and no replay."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Self

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecutionDescription

from surefoot.client.chain import describe, has_ended
from surefoot.client.live import Task
from surefoot.client.workers import is_stalled
from surefoot.core.names import next_workflow

_DEBOUNCE_SECONDS = 0.03
_DESCRIBE_SECONDS = 1.0
_BACKLOG_EVENTS = 200
# A model takes longer than this, and a decision usually leads to fewer tasks in a row than this.
_QUICK_TASK_NANOSECONDS, _BUSY_TASKS = 200_000_000, 6


@dataclass
class Progress:
    """What the polls of one execution's history have shown so far.

    It keeps no events, because polled events cannot be replayed. They can include retried workflow tasks that Temporal
    later discards.
    """

    started_at: float = 0
    task: Task = (0, 0)
    """The newest workflow task that Temporal has accepted."""
    task_event: int = 0
    """The id of the event that completed that task."""
    memo_event: int = 0
    """The id of the event that last changed the memo."""
    next_execution: str = ""
    """Set if the execution continued as new."""
    has_ended: bool = False
    has_backlog: bool = False
    """The newest page was so long that it is probably not the last, as when a reader joins a long run."""
    _started_task: Task = (0, 0)
    _quick_tasks: int = 0

    @property
    def is_busy(self) -> bool:
        """Whether the newest workflow tasks came in quick succession."""
        return self._quick_tasks >= _BUSY_TASKS

    def read(self, event: HistoryEvent) -> None:
        match event.event_type:
            case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
                self.started_at = event.event_time.ToNanoseconds() / 1e9
            case EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED:
                self._started_task = event.event_id, event.event_time.ToNanoseconds()
            case EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                is_quick = self._started_task[1] - self.task[1] < _QUICK_TASK_NANOSECONDS
                self._quick_tasks = self._quick_tasks + 1 if is_quick else 0
                self.task, self.task_event = self._started_task, event.event_id
            case EventType.EVENT_TYPE_WORKFLOW_PROPERTIES_MODIFIED:
                self.memo_event = event.event_id
            case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW:
                self.next_execution = event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id


async def poll_history(temporal: Temporal, workflow_id: str, execution: str | None) -> AsyncGenerator[Progress]:
    """Yields after each page of one execution's history, from its start until it has ended."""
    handle, progress = temporal.get_workflow_handle(workflow_id, run_id=execution), Progress()
    # Without `skip_archival`, the server looks the execution up once more for each page.
    pages = handle.fetch_history_events(wait_new_event=True, skip_archival=True)
    while not progress.has_ended:
        await pages.fetch_next_page()
        events = pages.current_page or ()
        for event in events:
            progress.read(event)
        progress.has_ended, progress.has_backlog = not pages.next_page_token, len(events) >= _BACKLOG_EVENTS
        yield progress


class Changes:
    """Waits for a workflow to change since its start, or since it was described. A wait may end early, never late."""

    def __init__(self, temporal: Temporal, workflow_id: str, since: WorkflowExecutionDescription | None = None) -> None:
        self._temporal, self._workflow_id, self._since = temporal, workflow_id, since
        self._progressed, self._memo_changed = asyncio.Event(), asyncio.Event()

    async def __aenter__(self) -> Self:
        self._watching = asyncio.create_task(self._watch())
        self._watching.add_done_callback(lambda _: self._wake_all())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watching.cancel()
        await asyncio.gather(self._watching, return_exceptions=True)

    async def progress(self) -> None:
        """Wait until a worker has completed a workflow task, or the workflow has closed."""
        await self._wait_for(self._progressed)

    async def new_memo(self) -> None:
        """Wait until the memo may have changed, or the workflow has closed."""
        await self._wait_for(self._memo_changed)

    async def _wait_for(self, change: asyncio.Event) -> None:
        if self._watching.done():
            await asyncio.sleep(_DEBOUNCE_SECONDS)
        else:
            await change.wait()
        self._progressed.clear()
        self._memo_changed.clear()
        if self._watching.done():
            self._watching.result()

    def _wake_all(self) -> None:
        self._progressed.set()
        self._memo_changed.set()

    async def _watch(self) -> None:
        execution, seen = (self._since.run_id, self._since.history_length) if self._since else (None, 0)
        while True:
            async with contextlib.aclosing(poll_history(self._temporal, self._workflow_id, execution)) as polls:
                async for progress in polls:
                    if progress.task_event > seen:
                        self._progressed.set()
                    if progress.memo_event > seen:
                        self._memo_changed.set()
                    seen = max(seen, progress.task_event, progress.memo_event)
                    if not (progress.has_ended or progress.has_backlog):
                        await asyncio.sleep(_DEBOUNCE_SECONDS)  # Quick steps then share one request.
            if not progress.next_execution:
                return
            self._wake_all()
            execution, seen = progress.next_execution, 0


async def run_changes(temporal: Temporal, workflow: str) -> AsyncGenerator[None]:
    """Yield now, and after each change: a history event, a tool's progress, a wait for a worker, or a reopening.

    This polls the workflow's description, because only the first of those changes is in its history.
    """
    seen: object = None
    while True:
        began = time.monotonic()
        described = await describe(temporal, workflow)
        if (described is None or has_ended(described)) and await describe(temporal, next_workflow(workflow)):
            workflow = next_workflow(workflow)
            continue
        mark: list[object] = [workflow]
        if described:
            raw = described.raw_description
            # A signal that arrives while a workflow task is open adds no event yet, but it is a state transition.
            mark += [described.run_id, raw.workflow_execution_info.state_transition_count, is_stalled(described)]
            mark += [described.history_length, *(each.heartbeat_details for each in raw.pending_activities)]
        if mark != seen:
            seen = mark
            yield
        await asyncio.sleep(max(_DESCRIBE_SECONDS, 4 * (time.monotonic() - began)))
