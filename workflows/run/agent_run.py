"""The `AgentRun` workflow as Temporal sees it: its input, signals, query and result."""

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from surefoot.core.base import sanitize_text, truncate
from surefoot.core.entries import ChildAsksChanged, ParentMessaged, Requested, SignalIgnored
from surefoot.core.guard_calls import CALL
from surefoot.core.messages import JOURNAL_QUERY, PARENT_MESSAGED_SIGNAL, RELAY_SIGNAL, Ending, JournalPage
from surefoot.core.names import WORKFLOW
from surefoot.core.request import FirstRequest
from surefoot.core.signals import FIRST_SIGNALS, SIGNALS, Cancel, Signal, Unreadable, as_first_read, read_signal
from surefoot.workflows.caller.inbox import CallInbox
from surefoot.workflows.guard.asks import Asks
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.run.checkpoints import checkpoint
from surefoot.workflows.run.display import Display
from surefoot.workflows.run.first_entry import carried_calls, first_entry
from surefoot.workflows.run.lifecycle import Lifecycle
from surefoot.workflows.run.modes import mode_of
from surefoot.workflows.run.notices import Notices
from surefoot.workflows.run.parent import as_replayed, ending, relay_asks
from surefoot.workflows.run.signals import receive

F = TypeVar("F", bound=Callable[..., Any])


def _takes_one_payload(method: F) -> F:
    """Hide `*extra` from Temporal, which ignores the type hints of a method that has it.

    The method needs `*extra`, because a second input would otherwise raise a TypeError and hang the run.
    """
    signature = inspect.signature(method)
    method.__signature__ = signature.replace(parameters=list(signature.parameters.values())[:-1])  # type: ignore[attr-defined]
    return method


def _named_signal(name: str) -> Callable[..., None]:
    # With an annotation on `self`, Temporal would take it for the payload.
    @workflow.signal(name=name)
    @_takes_one_payload
    def handler(self, payload: RawValue = None, *extra: object) -> None:  # type: ignore[no-untyped-def, assignment]  # noqa: ANN001
        given = [] if payload is None and not extra else [payload, *extra]
        self.signal(name, [each if isinstance(each, RawValue) else RawValue(Payload()) for each in given])

    return handler


# The sandbox is off, because workflow code imports no user code, and import-linter keeps clocks and I/O out of it.
@workflow.defn(name=WORKFLOW, sandboxed=False)
class AgentRun:
    @workflow.init
    @_takes_one_payload
    def __init__(self, request: RawValue = None, *extra: object) -> None:  # type: ignore[assignment]
        # The input arrives undecoded, because Temporal would retry for ever on an input that does not decode.
        payload = request.payload.data if isinstance(request, RawValue) and not extra else b""
        info = workflow.info()
        read = partial(first_entry, info.workflow_id, info.task_queue, payload, rolled_over=bool(info.continued_run_id))
        first, problem = read()
        # 0.1 refused a request with these fields, and a history that holds such a refusal must still replay.
        if isinstance(first, Requested) and first.request.has_newer_fields and not workflow.patched("request-fields-2"):
            first, problem = read(kind=FirstRequest)
        self.journal = Journal(Display())
        self._asks = Asks(self.journal)
        self.journal.record(first.model_copy(update={"at": info.workflow_start_time.timestamp()}))
        self._mode = mode_of(self.journal.state)
        self._notices = Notices()
        if self._mode.sends_notices:
            self.journal.listeners.append(self._notices)
        self._inbox = CallInbox(self.journal)
        if self.journal.state.request.guard:
            self._inbox.listen([] if isinstance(first, Requested) else carried_calls(payload))
        self._reopened = self.journal.state.outcome is not None
        self._steps_before = self.journal.state.spent.steps
        if problem:
            self.journal.fail("invalid_request", problem)

    @workflow.run
    @_takes_one_payload
    async def run(self, request: RawValue = None, *extra: object) -> Ending:  # type: ignore[assignment]
        state = self.journal.state
        lifecycle = Lifecycle(self.journal, self._asks, self._mode, self._inbox, self._notices)
        main = asyncio.create_task(lifecycle.run(reopened=self._reopened))
        relay = asyncio.create_task(relay_asks(state))
        undos = asyncio.create_task(lifecycle.undos.serve())
        cancelled = False
        while not (main.done() or undos.done()):
            try:
                await workflow.wait_condition(lambda: main.done() or undos.done())
            except asyncio.CancelledError:
                # Treat Temporal's cancel request, which comes once, like our `cancel` signal.
                # Eviction from the worker's cache raises this error too, but with no reason.
                if cancelled or (reason := workflow.cancellation_reason()) is None:
                    raise
                cancelled = True
                if state.outcome is None or state.wake:
                    receive(self.journal, self._asks, Cancel(reason=truncate(reason, 400) or None))
        # `undos` ends only with an error, which must fail the workflow task so that it is seen.
        (undos if undos.done() else main).result()
        relay.cancel()
        undos.cancel()
        await self._inbox.close()
        outcome = state.outcome
        if outcome is None or state.closed_at is None:
            # Nothing waits between the last step and here, so the checkpoint holds every signal.
            calls = {"calls": self._inbox.carried()} if self._inbox.requests else {}
            # By default the next workflow gets the memo that this one started with. Until a worker took it, its open
            # asks would then look closed, and their notices and reminders would be dropped.
            workflow.continue_as_new({"checkpoint": checkpoint(state)} | calls, memo=workflow.memo())
        # A workflow that only rolled back a failed run has not failed itself.
        if outcome.status == "failed" and not (self._reopened and state.spent.steps == self._steps_before):
            raise ApplicationError(outcome.detail, ending(state, outcome), type=outcome.reason, non_retryable=True)
        return ending(state, outcome)

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        # Signals arrive undecoded, because Temporal silently drops a signal that does not decode.
        payloads = [arg.payload.data for arg in args]
        if name == RELAY_SIGNAL:
            self._relay(b"".join(payloads))
        elif name == PARENT_MESSAGED_SIGNAL and patched("late-messages", len(self.journal.entries)):
            with contextlib.suppress(ValidationError):
                self._parent_messaged(ParentMessaged.model_validate_json(b"".join(payloads)))
        elif name == CALL and self.journal.state.request.guard:
            self._inbox.receive_signal(b"".join(payloads))
        elif isinstance(signal := read_signal(name, payloads, self._known_signals(name)), Unreadable):
            self.journal.record(SignalIgnored(signal=truncate(sanitize_text(name), 80), **signal.model_dump()))
        elif (refusal := as_first_read(signal)) and not patched("approval-fields", len(self.journal.entries)):
            self.journal.record(SignalIgnored(signal=name, **refusal.model_dump()))
        else:
            receive(self.journal, self._asks, signal)

    # The dynamic handler would take these too, but the Web UI offers only the signals that have a name.
    approve, reject, answer, resolve, send, cancel, rollback, undo, resume = map(_named_signal, SIGNALS)

    def _known_signals(self, name: str) -> dict[str, type[Signal]]:
        """0.1 refused the newer signals, and a history that holds such a refusal must still replay."""
        is_newer = name in SIGNALS and name not in FIRST_SIGNALS
        return SIGNALS if is_newer and patched("undo-and-resume", len(self.journal.entries)) else FIRST_SIGNALS

    def _parent_messaged(self, update: ParentMessaged) -> None:
        self.journal.record(update)
        if update.withdrawn:
            self.journal.stop("cancelled", f"The agent above withdrew its call: {update.withdrawn}")

    def _relay(self, payload: bytes) -> None:
        with contextlib.suppress(ValidationError):
            relayed = ChildAsksChanged.model_validate_json(payload)
            if any(relayed.run in call.children and not call.finished for call in self.journal.state.calls.values()):
                self.journal.record(as_replayed(relayed))

    @workflow.query(name=JOURNAL_QUERY)
    def page(self, start: int = 0) -> JournalPage:
        return self.journal.page(start)
