"""Gets a workflow's journal by replaying its history here, with no worker and none of the user's code.

This is the only module of the client that imports `workflows`, so it also re-exports the checkpoint functions.
"""

from dataclasses import dataclass, field
from typing import Any

from temporalio import workflow
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowHistory
from temporalio.common import RawValue
from temporalio.converter import DataConverter
from temporalio.exceptions import TemporalError

from surefoot.core.entries import Entry, SignalIgnored
from surefoot.core.errors import SurefootError
from surefoot.core.executions import ROLLED_OVER
from surefoot.core.signals import Signal, read_signal
from surefoot.environment.blocking import uncancelled
from surefoot.storage.codec import Codec
from surefoot.storage.payloads import for_replay
from surefoot.workflows.run.checkpoints import checkpoint, close_terminated, forked_state
from surefoot.workflows.run.first_entry import first_entry

__all__ = [
    "Replayed",
    "checkpoint",
    "close_terminated",
    "ending_of",
    "forked_state",
    "journal_of",
    "replay",
    "replay_execution",
]

_TASK_COMPLETED = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
_CANCEL_REQUESTED = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED
_UPDATE_REPLIES = (
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_COMPLETED,
)
_ENDINGS = {
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED: "closed",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED: "failed",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED: "cancelled",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED: "terminated",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT: "timed out",
}


@dataclass(frozen=True)
class Replayed:
    execution: str
    previous: str
    """The execution that continued as new into this one, if any."""
    entries: list[Entry]
    queued: list[Signal]
    """Signals that no worker has read yet."""
    closed: tuple[float, str] | None
    """When and how the workflow closed."""
    finished: bool
    """The execution has closed or continued as new, so its history will not change."""
    cancel_requested: bool = False
    """A Temporal cancellation request has arrived, and no worker has read it yet."""
    read: list[Signal] = field(default_factory=list)
    """The signals that a worker has read, if it ignored any. The journal does not say what an ignored signal held."""


async def replay_execution(temporal: Temporal, workflow_id: str, execution: str) -> Replayed:
    history = await temporal.get_workflow_handle(workflow_id, run_id=execution).fetch_history()
    return await replay(history, execution, temporal.data_converter)


async def replay(history: WorkflowHistory, execution: str, converter: DataConverter) -> Replayed:
    events = list(history.events)
    # Stop at the last completed workflow task. Beyond it, a replay would show steps that the run has not taken.
    end = max((n + 1 for n, event in enumerate(events) if event.event_type == _TASK_COMPLETED), default=0)
    while 0 < end < len(events) and _is_command(events[end]):
        end += 1
    # A replay is told neither the task queue nor the start time, so the first entry is made from the first event.
    entries = [await _first_entry(history, converter)]
    if end:
        entries += (await journal_of(WorkflowHistory(history.workflow_id, events[:end]), converter))[1:]
    last = events[-1]
    ignored_any = any(isinstance(entry, SignalIgnored) for entry in entries)
    how = _ENDINGS.get(last.event_type)
    return Replayed(
        execution=execution,
        previous=events[0].workflow_execution_started_event_attributes.continued_execution_run_id,
        entries=entries,
        queued=await _signals(events[end:], converter),
        closed=(last.event_time.ToNanoseconds() / 1e9, how) if how else None,
        finished=bool(how) or last.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW,
        cancel_requested=any(event.event_type == _CANCEL_REQUESTED for event in events[end:]),
        read=await _signals(events[:end], converter) if ignored_any else [],
    )


def ending_of(last: HistoryEvent) -> dict[str, Any]:
    """The fields of an `Execution` that say when and how it ended, given its last event. Empty if it is open."""
    rolled_over = last.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW
    how = ROLLED_OVER if rolled_over else _ENDINGS.get(last.event_type)
    return {"ended_at": last.event_time.ToNanoseconds() / 1e9, "ending": how} if how else {}


async def journal_of(history: WorkflowHistory, converter: DataConverter) -> list[Entry]:
    # These take a fifth of a second to import, and listing runs needs neither.
    from temporalio.worker import ExecuteWorkflowInput, Interceptor, Replayer, WorkflowInboundInterceptor

    from surefoot.workflows.run.agent_run import AgentRun

    # A workflow cannot be queried during a replay, so an interceptor captures its instance.
    instances: list[AgentRun] = []

    class CaptureInstance(WorkflowInboundInterceptor):
        async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
            instances.append(workflow.instance())
            return await super().execute_workflow(input)

    class Capture(Interceptor):
        def workflow_interceptor_class(self, input: object) -> type[WorkflowInboundInterceptor]:
            return CaptureInstance

    if isinstance(converter.payload_codec, Codec):
        converter.payload_codec.require_keys(history.events)
    converter = for_replay(converter)
    # Debug mode turns off the deadlock detector, which on a busy machine would fail a read that is only slow.
    # With no build id, the SDK makes one from every loaded module's file.
    replayer = Replayer(
        workflows=[AgentRun], data_converter=converter, interceptors=[Capture()], debug_mode=True, build_id="reader"
    )
    # If a replay is cancelled, the SDK's clean-up can wait for ever.
    outcome = await uncancelled(replayer.replay_workflow(history, raise_on_replay_failure=False))
    if outcome.replay_failure or not instances:
        raise SurefootError(
            f"The history of {history.workflow_id} does not replay with this version of Surefoot "
            f"({outcome.replay_failure}). Use the version that its worker has, or a newer one."
        )
    return instances[-1].journal.entries


async def _first_entry(history: WorkflowHistory, converter: DataConverter) -> Entry:
    event = history.events[0]
    started = event.workflow_execution_started_event_attributes
    try:
        payloads = await _payloads(started.input.payloads, converter)
    except TemporalError as error:
        raise SurefootError(str(error.__cause__ or error)) from None
    payload, rolled_over = payloads[0] if len(payloads) == 1 else b"", bool(started.continued_execution_run_id)
    first, _ = first_entry(history.workflow_id, started.task_queue.name, payload, rolled_over=rolled_over)
    return first.model_copy(update={"at": event.event_time.ToNanoseconds() / 1e9})


async def _signals(events: list[HistoryEvent], converter: DataConverter) -> list[Signal]:
    signals = []
    for event in events:
        if event.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
            sent = event.workflow_execution_signaled_event_attributes
            signals.append(read_signal(sent.signal_name, await _payloads(sent.input.payloads, converter)))
    return [signal for signal in signals if isinstance(signal, Signal)]


async def _payloads(payloads: Any, converter: DataConverter) -> list[bytes]:
    return [raw.payload.data for raw in await converter.decode(payloads, [RawValue] * len(payloads))]


def _is_command(event: HistoryEvent) -> bool:
    if event.event_type in _UPDATE_REPLIES:
        return True
    attributes = getattr(event, event.WhichOneof("attributes") or "", None)
    return bool(getattr(attributes, "workflow_task_completed_event_id", 0))
