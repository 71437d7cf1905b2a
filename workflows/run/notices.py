"""Each notice is a workflow of its own, so its retries and reminders neither delay the run nor grow its history."""

import asyncio
import contextlib
from collections import deque
from datetime import timedelta
from typing import NamedTuple

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, FailureError

from surefoot.core.asks import StoredAsk
from surefoot.core.entries import Entry
from surefoot.core.notices import (
    NOTICE_WORKFLOW,
    SEND_NOTICE,
    SENDING_SECONDS,
    Announcement,
    Delivery,
    Notice,
    NotifySettings,
    notice_of,
)
from surefoot.core.state import State
from surefoot.workflows.guard.patches import patched

# About three hours in all. The activity sets each delay itself, so these intervals apply only after a lost worker.
_RETRIES = RetryPolicy(
    initial_interval=timedelta(seconds=1), maximum_interval=timedelta(minutes=15), maximum_attempts=22
)


class StartedNotice(NamedTuple):
    queue: str
    workflow: str
    at: float
    parent: str


started_notices: deque[StartedNotice] = deque(maxlen=50)
"""The latest notices of this process, for a worker that is about to exit. No workflow may read it."""


class Notices:
    """A listener on a run's journal."""

    def __init__(self) -> None:
        self._starting: set[asyncio.Task[None]] = set()
        self._were_open: dict[str, StoredAsk] = {}

    def __call__(self, state: State, entry: Entry) -> None:
        were_open, self._were_open = self._were_open, dict(state.asks)
        if state.accepted_spec is None or not state.accepted_spec.notices:
            return
        notice = notice_of(state, entry, workflow.info().workflow_id, were_open)
        if notice and (notice.type != "ask.expired" or patched("announce-expiry", notice.id)):
            announcement = Announcement(
                notice=notice, notifying=NotifySettings.model_validate(state.accepted_spec.notices)
            )
            task = asyncio.create_task(_start(announcement))
            self._starting.add(task)
            task.add_done_callback(self._starting.discard)

    @property
    def are_starting(self) -> bool:
        return bool(self._starting)

    async def all_started(self) -> None:
        """Wait for the notices to start, because Temporal drops a child that has not started when its parent closes."""
        if self._starting:
            await workflow.wait_condition(lambda: not self._starting)


async def _start(announcement: Announcement) -> None:
    name = f"surefoot.notice~{announcement.notice.id}"
    if not workflow.unsafe.is_replaying():
        info = workflow.info()
        started_notices.append(StartedNotice(info.task_queue, name, workflow.time(), info.workflow_id))
    with contextlib.suppress(FailureError):
        child = await workflow.start_child_workflow(
            NOTICE_WORKFLOW,
            announcement,
            id=name,
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            static_summary=f"Notice: {announcement.notice.type}",
        )
        # Someone may terminate the notice to stop its reminders. asyncio would log that exception if nobody read it.
        child.add_done_callback(lambda done: done.cancelled() or done.exception())


@workflow.defn(name=NOTICE_WORKFLOW, sandboxed=False)
class NoticeWorkflow:
    @workflow.run
    async def run(self, announcement: Announcement) -> None:
        notice, notifying = announcement.notice, announcement.notifying
        reminds = notice.ask and notice.type in ("ask.opened", "undo.failed")
        times = [notice.at + after for after in notifying.reminders] if reminds else []
        if notice.ask and notice.ask.expires_at is not None:
            times = [at for at in times if at < notice.ask.expires_at]
        await asyncio.gather(*(_send_with_reminders(notice, channel, times) for channel in notifying.channels))


async def _send_with_reminders(notice: Notice, channel: str, times: list[float]) -> None:
    reminder = 0
    while await _send(Delivery(notice=notice, channel=channel, reminder=reminder)):
        due = next((at for at in times[reminder:] if at > workflow.time()), None)
        if due is None:
            return
        await workflow.sleep(due - workflow.time(), summary=f"Remind by {channel}")
        # Reminders that fell due while no worker was up are sent as one.
        reminder = sum(at <= max(due, workflow.time()) for at in times)


async def _send(delivery: Delivery) -> bool:
    """Returns False if the ask has closed, so that no reminder is needed."""
    try:
        wanted: bool = await workflow.execute_activity(
            SEND_NOTICE,
            delivery,
            result_type=bool,
            start_to_close_timeout=timedelta(seconds=SENDING_SECONDS + 10),
            retry_policy=_RETRIES,
            summary=delivery.channel,
        )
    except ActivityError:
        if workflow.cancellation_reason() is not None:
            raise
        return True
    return wanted


WORKFLOWS: list[type] = [NoticeWorkflow]
