"""Whether a run and its sub-agents have all got as far as they can, for now."""

import time

from temporalio.client import WorkflowExecutionDescription

from surefoot.client.reader import NEWEST, Reader
from surefoot.core.built_ins import Wait
from surefoot.core.messages import ROLL_BACK_CHILD
from surefoot.core.request import WORKFLOW
from surefoot.core.state import State

LONG_SLEEP = 60.0


async def idle_asks(reader: Reader, run: str) -> set[str] | None:
    """The ids of the asks that it waits on. None if it has closed, or if anything in it is at work or soon will be."""
    before = (await reader.chain(run))[-1]
    described = before.raw_description
    activities = [pending.activity_type.name for pending in described.pending_activities]
    if before.close_time or described.HasField("pending_workflow_task") or set(activities) - {ROLL_BACK_CHILD}:
        return None
    # The server knows of a child that is being started. The journal does not yet.
    children = [child for child in described.pending_children if child.workflow_type_name == WORKFLOW]
    below: dict[str, set[str]] = {}
    for child in sorted(children, key=lambda child: -child.initiated_id):
        if not child.run_id or (asks := await idle_asks(reader, child.workflow_id)) is None:
            return None
        below[child.workflow_id] = asks
    reading = await reader.read(run, NEWEST)
    state = reading.state
    heard = all(asks == {each.ask.id for each in state.relayed.get(child, [])} for child, asks in below.items())
    undoing = len(activities) > len(state.relayed)
    if reading.queued or undoing or not heard or not _at_a_stand(state, set(below)):
        return None
    if _mark((await reader.chain(run))[-1]) != _mark(before):
        return None
    return {each.ask.id for each in state.all_asks(reading.workflow)}


def _at_a_stand(state: State, idle_children: set[str]) -> bool:
    if state.vetting or (state.asleep_until and state.asleep_until - time.time() <= LONG_SLEEP):
        return False
    unfinished = [call for call in state.calls.values() if not call.finished]
    held = {ask.call for ask in state.asks.values()} | {
        call.id
        for call in unfinished
        if idle_children & call.children.keys() or (call.tool == Wait.name and state.asleep_until)
    }
    # A call that waits on a timer, as between attempts, shows in no activity.
    busy = any(call.id not in held and (call.started_at is not None or call is unfinished[0]) for call in unfinished)
    return bool(state.waiting or idle_children) and not busy


def _mark(described: WorkflowExecutionDescription) -> tuple[str, int]:
    return described.run_id, described.history_length
