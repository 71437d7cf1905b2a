"""Waits for a workflow to make progress, by long-polling its history."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client as Temporal

_DEBOUNCE_SECONDS = 0.03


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
