"""Which executions make up a run, and which of a worker's entries are stored."""

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent

from surefoot.core.executions import ROLLED_OVER, Execution
from surefoot.runtime.recorder import Watched, confirmed
from surefoot.storage.journals import chain


def execution(id, workflow="r", previous="", ended_at=None, ending="closed"):
    return Execution(
        id=id, workflow=workflow, queue="q", previous=previous, ended_at=ended_at, ending=ended_at and ending
    )


FIRST, SECOND = execution("a", ended_at=1, ending=ROLLED_OVER), execution("b", previous="a", ended_at=2)


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ([execution("c", "r~2"), SECOND, FIRST], "abc"),
        ([SECOND, execution("a")], "b"),  # The end of `a` is not stored yet.
        ([FIRST, execution("c", "r~2")], "c"),  # `b` is not stored yet.
        ([FIRST, SECOND, execution("d", "r~3")], "d"),
        ([FIRST, SECOND, execution("reset", previous="a")], ["a", "reset"]),
    ],
)
def test_a_chain_never_spans_a_gap(known, expected):
    assert [each.id for each in chain(known)] == list(expected)


def task(started_id, at, outcome=EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED):
    attributes = {"workflow_task_completed_event_attributes": {"started_event_id": started_id}}
    return [
        HistoryEvent(event_id=started_id + 1, event_type=outcome, **attributes),
        HistoryEvent(event_id=started_id, event_time={"nanos": at}),
    ]


@pytest.mark.parametrize(
    ("events", "length"),
    [
        (task(9, at=500), 7),
        (task(9, at=501), 4),  # Another attempt at the task got the same event id.
        (task(9, at=500, outcome=EventType.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT) + task(3, at=100), 4),
        (task(3, at=100), 4),  # The task is still open.
    ],
)
def test_only_the_entries_of_an_accepted_workflow_task_are_stored(events, length):
    watched = Watched(execution("a"), task=(9, 500), length=7, accepted=4)
    assert confirmed(watched, events).length == length
