"""Finds out whether a run and all of its sub-agents are only waiting, for a person or for a long sleep."""

import time

from temporalio.client import WorkflowExecutionDescription

from surefoot.client.reader import NEWEST, Reader
from surefoot.core.built_ins import Wait
from surefoot.core.messages import ROLL_BACK_CHILD
from surefoot.core.names import WORKFLOW
from surefoot.core.state import State

LONG_SLEEP = 60.0


async def idle_asks(reader: Reader, run: str) -> set[str] | None:
    """The ids of the asks that an idle run waits on. None if it has closed, is working, or will wake soon."""
    before = await reader.newest(run)
    described = before.raw_description
    activities = [pending.activity_type.name for pending in described.pending_activities]
    if before.close_time or described.HasField("pending_workflow_task") or set(activities) - {ROLL_BACK_CHILD}:
        return None
    # Ask the server for the children, because the journal does not yet list a child that is being started.
    children = [child for child in described.pending_children if child.workflow_type_name == WORKFLOW]
    below: dict[str, set[str]] = {}
    for child in sorted(children, key=lambda child: -child.initiated_id):
        if not child.run_id or (asks := await idle_asks(reader, child.workflow_id)) is None:
            return None
        below[child.workflow_id] = asks
    history = await reader.read(run, NEWEST)
    state = history.state
    knows_asks = all(asks == {each.ask.id for each in state.child_asks.get(child, [])} for child, asks in below.items())
    undoing = len(activities) > len(state.child_asks)
    if history.queued or undoing or not knows_asks or not _only_waits(state, set(below)):
        return None
    if _history_position(await reader.newest(run)) != _history_position(before):
        return None
    return {each.ask.id for each in state.all_asks(history.workflow)}


def _only_waits(state: State, idle_children: set[str]) -> bool:
    if state.validating_answers or (state.asleep_until and state.asleep_until - time.time() <= LONG_SLEEP):
        return False
    unfinished = [call for call in state.calls.values() if not call.finished]
    held = {ask.call for ask in state.asks.values()} | {
        call.id
        for call in unfinished
        if idle_children & call.children.keys() or (call.tool == Wait.name and state.asleep_until)
    }
    # A call that waits on a timer, such as between two attempts, is busy although it has no pending activity.
    busy = any(call.id not in held and (call.started_at is not None or call is unfinished[0]) for call in unfinished)
    return bool(state.waiting or idle_children) and not busy


def _history_position(described: WorkflowExecutionDescription) -> tuple[str, int]:
    return described.run_id, described.history_length
