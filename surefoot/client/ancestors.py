"""Whether a run above a sub-agent has been cancelled or rolled back, even if no worker has passed that down yet."""

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client as Temporal
from temporalio.service import RPCError, RPCStatusCode

from surefoot.client.chain import describe, has_ended
from surefoot.client.descendants import is_child
from surefoot.client.reader import NEWEST, Reader
from surefoot.core.errors import RunNotFound
from surefoot.core.request import CHILDREN_CANCELLED_AT, WORKFLOW, run_of
from surefoot.core.signals import Cancel, RollbackSignal, reason_to_ignore


async def stopped_ancestor(temporal: Temporal, workflow_id: str) -> str | None:
    """The id of such a run, at any depth."""
    if "/" not in workflow_id:  # Every sub-agent's id has one.
        return None
    child = await describe(temporal, workflow_id)
    while child and child.parent_id:
        # In this order. A worker that reads the cancel between the two look-ups has set the memo by the second.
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


async def _has_unread_stop(temporal: Temporal, workflow_id: str) -> bool:
    """The history is read from its end, because that of a batch's parent is long."""
    request = GetWorkflowExecutionHistoryReverseRequest(
        namespace=temporal.namespace, execution=WorkflowExecution(workflow_id=workflow_id), maximum_page_size=10
    )
    while True:
        try:
            page = await temporal.workflow_service.get_workflow_execution_history_reverse(request, retry=True)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return False
            raise
        for event in page.history.events:
            if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                return False
            if event.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED:
                return True
            if event.workflow_execution_signaled_event_attributes.signal_name in (Cancel.name, RollbackSignal.name):
                return await _will_stop(Reader(temporal), workflow_id)
        if not page.next_page_token:
            return False
        request.next_page_token = page.next_page_token


async def _will_stop(reader: Reader, workflow_id: str) -> bool:
    """A malformed signal, or a rollback to an unknown call, stops nothing."""
    try:
        reading = await reader.read(workflow_id, NEWEST)
    except RunNotFound:  # It is someone else's workflow, with signals of its own.
        return False
    stops = (signal for signal in reading.queued if isinstance(signal, Cancel | RollbackSignal))
    stopping = reading.state.outcome is not None or reading.cancel_requested
    return stopping or any(reason_to_ignore(reading.state, signal) is None for signal in stops)


async def _ancestor_in_rollback(reader: Reader, workflow_id: str) -> str | None:
    """A reopened sub-agent no longer works for its parent, so a cancel does not reach it. A rollback does."""
    child = (await reader.read(workflow_id, NEWEST)).state
    while child.request.parent:
        try:
            reading = await reader.read(run_of(child.request.parent.workflow), NEWEST)
        except RunNotFound:
            return None
        parent = reading.state
        if not is_child(child, parent.run, parent.started_at):
            return None
        if None in [*parent.rollbacks, *(signal.to for signal in reading.queued if isinstance(signal, RollbackSignal))]:
            return parent.run
        child = parent
    return None
