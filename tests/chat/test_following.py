"""The follower that gives `chat` and `watch` a run's new entries."""

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHistoryEventAsyncIterator

from surefoot import Agent
from surefoot.client import follower
from surefoot.client.changes import Progress
from surefoot.client.client import internals
from surefoot.client.reader import RunHistory
from surefoot.testing import ScriptedModel
from tests.chat.support import collect

STARTED, COMPLETED = EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED, EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED


def test_a_run_is_busy_after_many_quick_tasks_and_only_until_it_has_waited():
    progress, busy = Progress(), []
    for milliseconds in (1000, 1030, 1060, 1090, 1120, 1150, 1180, 1600):
        for type in (STARTED, COMPLETED):
            event = HistoryEvent(event_type=type)
            event.event_time.FromMilliseconds(milliseconds)
            progress.read(event)
        busy.append(progress.is_busy)
    assert busy == [False] * 6 + [True, False]


async def test_polled_events_are_never_replayed(harness, monkeypatch):
    run = await harness.run(Agent("support"), "Hi", model=ScriptedModel("Hello."))
    shared = internals(harness.client)
    whole, fetch = await shared.read(run.id), WorkflowHistoryEventAsyncIterator.fetch_next_page

    async def with_a_discarded_task(pages):
        await fetch(pages)
        if pages._input.wait_new_event:
            pages.current_page[1:1] = pages.current_page[1:3]

    monkeypatch.setattr(WorkflowHistoryEventAsyncIterator, "fetch_next_page", with_a_discarded_task)
    monkeypatch.setattr(follower, "LIVE", {})
    just_started = RunHistory(whole.workflow, whole.queue, entries=whole.entries[:1], execution=whole.execution)
    assert await collect(follower.entries_until_closed(shared.temporal, just_started)) == whole.entries
