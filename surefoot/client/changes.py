"""Waits for a workflow to make progress, by long-polling its history."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowHistoryEventFilterType

from surefoot.client.live import Task

_DEBOUNCE_SECONDS = 0.03
_REST_SECONDS = 0.25
# A page this long is probably not the last, as when a reader joins a long run.
_BACKLOG_EVENTS = 200


async def worked_on(temporal: Temporal, workflow_id: str) -> AsyncGenerator[None]:
    """Yields for each workflow task that a worker has completed, past ones too, until the workflow closes."""
    rolled_over = True
    while rolled_over:
        async for event in temporal.get_workflow_handle(workflow_id).fetch_history_events(wait_new_event=True):
            rolled_over = event.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW
            if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                yield


@contextlib.asynccontextmanager
async def changes(temporal: Temporal, workflow_id: str) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """Yield a function that waits until the workflow makes progress or closes. It may return early, but never late."""
    moved = asyncio.Event()

    async def watch() -> None:
        async for _ in worked_on(temporal, workflow_id):
            moved.set()

    async def changed() -> None:
        if not task.done():
            await moved.wait()
        await asyncio.sleep(_DEBOUNCE_SECONDS)
        moved.clear()
        if task.done():
            task.result()

    task = asyncio.create_task(watch())
    task.add_done_callback(lambda _: moved.set())
    try:
        yield changed
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def completed_tasks(temporal: Temporal, workflow_id: str, execution: str) -> AsyncGenerator[tuple[Task, bool]]:
    """Yield the newest workflow task that Temporal has accepted, and whether the execution has ended.

    It rests between two looks, so quick steps share one. The end of the execution cuts a rest short.
    """
    handle = temporal.get_workflow_handle(workflow_id, run_id=execution)
    pages = handle.fetch_history_events(wait_new_event=True)
    ending = handle.fetch_history_events(
        wait_new_event=True, event_filter_type=WorkflowHistoryEventFilterType.CLOSE_EVENT
    )
    ended = asyncio.ensure_future(anext(ending))
    started = completed = reported = (0, 0)
    try:
        while True:
            await pages.fetch_next_page()
            for event in pages.current_page or ():
                if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED:
                    started = event.event_id, event.event_time.ToNanoseconds()
                elif event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                    completed = started
            if not pages.next_page_token:
                yield completed, True
                return
            if completed != reported:
                reported = completed
                yield completed, False
                if len(pages.current_page or ()) < _BACKLOG_EVENTS:
                    await asyncio.wait([ended], timeout=_REST_SECONDS)
    finally:
        ended.cancel()
        await asyncio.gather(ended, return_exceptions=True)
