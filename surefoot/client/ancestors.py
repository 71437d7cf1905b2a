"""Finds out whether a run above a sub-agent was stopped or has new messages, even if no worker has told the child."""

import contextlib

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client as Temporal

from surefoot.client.chain import describe, events_backwards, has_ended, ignore_not_found
from surefoot.client.descendants import is_child
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.core.errors import RunNotFound
from surefoot.core.names import CHILDREN_CANCELLED_AT, WORKFLOW, run_of
from surefoot.core.signals import Cancel, RollbackSignal


async def stopped_ancestor(temporal: Temporal, workflow_id: str) -> str | None:
    """Return the id of a cancelled or rolled-back ancestor, at any depth, or None."""
    if "/" not in workflow_id:  # The id of every sub-agent contains a slash.
        return None
    child = await describe(temporal, workflow_id)
    while child and child.parent_id:
        # The order matters: if a worker reads the cancel between these two calls, the second sees it in the memo.
        unread = await _has_unread_stop(temporal, child.parent_id)
        parent = await describe(temporal, child.parent_id)
        if parent is None or parent.workflow_type != WORKFLOW:
            return None
        cancelled_at = await parent.memo_value(CHILDREN_CANCELLED_AT, 0.0)
        if unread or has_ended(parent) or child.start_time.timestamp() <= cancelled_at:
            return run_of(parent.id)
        child = parent
    if child and child.id != run_of(child.id) and "/" in child.id:
        return await _ancestor_in_rollback(Reader(temporal), child.id)
    return None


async def read_messages_above(reader: Reader, history: RunHistory) -> None:
    """Update the late messages that a sub-agent's open asks show, from the runs that received them."""
    state = history.state
    if not (state.request.parent and state.all_asks("")):
        return
    with contextlib.suppress(RunNotFound):
        parent = await reader.read(state.request.parent.workflow, NEWEST)
        await read_messages_above(reader, parent)
        if any(state.run in call.children and not call.finished for call in parent.state.calls.values()):
            state.messages_above = max(state.messages_above, parent.late_messages(), key=len)
            state.chat_above |= parent.state.serves_chat


async def _has_unread_stop(temporal: Temporal, workflow_id: str) -> bool:
    """Whether a stop waits for a worker. The history is read backwards, because a batch's parent has a long one."""
    with ignore_not_found():
        async with contextlib.aclosing(events_backwards(temporal, workflow_id, page_size=10)) as events:
            async for event in events:
                if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                    return False
                if event.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED:
                    return True
                if event.workflow_execution_signaled_event_attributes.signal_name in (Cancel.name, RollbackSignal.name):
                    return await _will_stop(Reader(temporal), workflow_id)
    return False


async def _will_stop(reader: Reader, workflow_id: str) -> bool:
    """Whether the run is stopping. A malformed signal, or a rollback to an unknown call, does not count."""
    try:
        history = await reader.read(workflow_id, NEWEST)
    except RunNotFound:  # The parent is not a Surefoot run, so its signals mean something else.
        return False
    return history.state.outcome is not None or history.stop_is_queued()


async def _ancestor_in_rollback(reader: Reader, workflow_id: str) -> str | None:
    """A reopened sub-agent is no longer a Temporal child, so a cancel does not reach it. A rollback still applies."""
    child = (await reader.read(workflow_id, NEWEST)).state
    while child.request.parent:
        try:
            history = await reader.read(run_of(child.request.parent.workflow), NEWEST)
        except RunNotFound:
            return None
        parent = history.state
        if not is_child(child, parent.run, parent.started_at):
            return None
        if None in [*parent.rollbacks, *(signal.to for signal in history.queued if isinstance(signal, RollbackSignal))]:
            return parent.run
        child = parent
    return None
