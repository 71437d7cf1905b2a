"""One workflow's journal from its history, by replaying it here. This needs no worker, and none of the user's code."""

from dataclasses import dataclass
from typing import Any

from temporalio import workflow
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHistory
from temporalio.common import RawValue
from temporalio.converter import DataConverter
from temporalio.exceptions import TemporalError
from temporalio.worker import ExecuteWorkflowInput, Interceptor, Replayer, WorkflowInboundInterceptor

from surefoot.contracts.entries import Entry
from surefoot.contracts.signals import Signal, read_signal
from surefoot.errors import SurefootError
from surefoot.payloads import for_replay
from surefoot.storage.codec import Codec
from surefoot.workflows.agent_run import AgentRun, opening

_TASK_COMPLETED = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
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
    """The execution that rolled over into this one, if any."""
    entries: list[Entry]
    queued: list[Signal]
    """Signals that no worker has read yet."""
    closed: tuple[float, str] | None
    """When and how the workflow closed."""
    finished: bool
    """It has closed or rolled over, so this will not change."""


async def replay(history: WorkflowHistory, execution: str, converter: DataConverter) -> Replayed:
    events = list(history.events)
    # Past the last completed workflow task, a replay would run ahead, and show things that the run has not done.
    end = max((n + 1 for n, event in enumerate(events) if event.event_type == _TASK_COMPLETED), default=0)
    while 0 < end < len(events) and _is_command(events[end]):
        end += 1
    # A replay is told neither the task queue nor the start time, so the first entry is made from the first event.
    entries = [await _first_entry(history, converter)]
    if end:
        entries += (await _journal(WorkflowHistory(history.workflow_id, events[:end]), converter))[1:]
    last = events[-1]
    how = _ENDINGS.get(last.event_type)
    return Replayed(
        execution=execution,
        previous=events[0].workflow_execution_started_event_attributes.continued_execution_run_id,
        entries=entries,
        queued=await _signals(events[end:], converter),
        closed=(last.event_time.ToNanoseconds() / 1e9, how) if how else None,
        finished=bool(how) or last.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW,
    )


async def _journal(history: WorkflowHistory, converter: DataConverter) -> list[Entry]:
    if isinstance(converter.payload_codec, Codec):
        converter.payload_codec.require_keys(history.events)
    capture, converter = _Capture(), for_replay(converter)
    # Debug mode turns off the deadlock detector, which on a busy machine would fail a read that is only slow.
    # With no build id, the SDK makes one by reading every loaded module from disk.
    replayer = Replayer(
        workflows=[AgentRun], data_converter=converter, interceptors=[capture], debug_mode=True, build_id="reader"
    )
    outcome = await replayer.replay_workflow(history, raise_on_replay_failure=False)
    if outcome.replay_failure or capture.run is None:
        raise SurefootError(
            f"The history of {history.workflow_id} does not replay with this version of Surefoot "
            f"({outcome.replay_failure}). Use the version that its worker has, or a newer one."
        )
    return capture.run.journal.entries


async def _first_entry(history: WorkflowHistory, converter: DataConverter) -> Entry:
    event = history.events[0]
    started = event.workflow_execution_started_event_attributes
    try:
        payloads = await _payloads(started.input.payloads, converter)
    except TemporalError as error:
        raise SurefootError(str(error.__cause__ or error)) from None
    payload, rolled_over = payloads[0] if len(payloads) == 1 else b"", bool(started.continued_execution_run_id)
    first, _ = opening(history.workflow_id, started.task_queue.name, payload, rolled_over=rolled_over)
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
    attributes = getattr(event, event.WhichOneof("attributes") or "", None)
    return bool(getattr(attributes, "workflow_task_completed_event_id", 0))


class _Capture(Interceptor):
    """A replay takes no queries, so this catches the workflow's instance instead."""

    run: AgentRun | None = None

    def workflow_interceptor_class(self, input: object) -> type[WorkflowInboundInterceptor]:
        capture = self

        class Inbound(WorkflowInboundInterceptor):
            async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
                capture.run = workflow.instance()
                return await super().execute_workflow(input)

        return Inbound
