"""Waits for a workflow to make progress, by long-polling its history."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Self

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecutionDescription, WorkflowHistoryEventFilterType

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
            handle = self._temporal.get_workflow_handle(self._workflow_id, run_id=execution)
            # Without `skip_archival`, the server looks the execution up once more for each page.
            pages, execution = handle.fetch_history_events(wait_new_event=True, skip_archival=True), None
            while True:
                await pages.fetch_next_page()
                for event in pages.current_page or ():
                    if event.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW:
                        execution = event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
                        self._wake_all()
                    elif event.event_id > seen and event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                        self._progressed.set()
                    elif event.event_id > seen and event.HasField("workflow_properties_modified_event_attributes"):
                        self._memo_changed.set()
                if not pages.next_page_token:
                    break
                if len(pages.current_page or ()) < _BACKLOG_EVENTS:
                    await asyncio.sleep(_DEBOUNCE_SECONDS)  # Quick steps then share one request.
            if execution is None:
                return
            seen = 0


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
