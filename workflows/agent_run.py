"""The `AgentRun` workflow as Temporal sees it: its input, signals, query and result."""

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import from_json
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from surefoot.contracts.base import clip, explain, mend
from surefoot.contracts.entries import Ignored, Relayed, Requested, Resumed
from surefoot.contracts.messages import JOURNAL_QUERY, RELAY_SIGNAL, Ending, Page
from surefoot.contracts.request import REOPENED, WORKFLOW, Request, agent_of, id_problem, run_of
from surefoot.contracts.signals import Cancel, Unreadable, read_signal
from surefoot.contracts.state import State
from surefoot.workflows.asks import Asks
from surefoot.workflows.display import Display
from surefoot.workflows.engine import Engine
from surefoot.workflows.journal import Journal
from surefoot.workflows.notices import Notices
from surefoot.workflows.parent import ending, relay_asks
from surefoot.workflows.reception import receive
from surefoot.workflows.reopening import checkpoint

F = TypeVar("F", bound=Callable[..., Any])


def opening(
    workflow_id: str, queue: str, payload: bytes, *, rolled_over: bool
) -> tuple[Requested | Resumed, str | None]:
    """The journal's first entry, and what is wrong with the input if the run must fail at once."""
    body = None
    try:
        body = from_json(payload)
        if isinstance(body, dict) and "checkpoint" in body:
            state = State.model_validate(body["checkpoint"])
            if state.run == run_of(workflow_id) and (rolled_over or REOPENED in workflow_id or state.origin):
                return Resumed(checkpoint=body["checkpoint"]), None
        request = Request.model_validate(body)
        problem = id_problem(workflow_id)
        if request.id not in (None, workflow_id):
            problem = f"The input's id, {request.id!r}, is not the workflow's id. Leave it out."
    except ValueError as error:
        fields = ", ".join(name for name in Request.model_fields if name not in ("parent", "stubs"))
        cause = explain(error) if isinstance(error, ValidationError) and isinstance(body, dict) else "not an object"
        problem = f'The input is not valid ({cause}). Pass one JSON object, such as {{"goal": "..."}}, with: {fields}.'
        goal = body.get("goal") if isinstance(body, dict) else None
        request = Request(goal=clip(mend(goal.strip()), 500) if isinstance(goal, str) and goal.strip() else "(none)")
    return Requested(run=workflow_id, agent=agent_of(queue), request=request), problem


def _takes_one_payload(method: F) -> F:
    """Hide `*extra`. Temporal ignores the types of a method that has it; without it, a second input hangs the run."""
    signature = inspect.signature(method)
    method.__signature__ = signature.replace(parameters=list(signature.parameters.values())[:-1])  # type: ignore[attr-defined]
    return method


def _named(name: str) -> Callable[..., None]:
    # With an annotation on `self`, Temporal would take it for the payload.
    @workflow.signal(name=name)
    @_takes_one_payload
    def handler(self, payload: RawValue = None, *extra: object) -> None:  # type: ignore[no-untyped-def, assignment]  # noqa: ANN001
        given = [] if payload is None and not extra else [payload, *extra]
        self.signal(name, [each if isinstance(each, RawValue) else RawValue(Payload()) for each in given])

    return handler


# No sandbox: this imports no user code, and import-linter keeps clocks and I/O out of it.
@workflow.defn(name=WORKFLOW, sandboxed=False)
class AgentRun:
    @workflow.init
    @_takes_one_payload
    def __init__(self, request: RawValue = None, *extra: object) -> None:  # type: ignore[assignment]
        # The input arrives undecoded, because one that does not decode would leave the run retrying for ever.
        payload = request.payload.data if isinstance(request, RawValue) and not extra else b""
        info = workflow.info()
        first, problem = opening(info.workflow_id, info.task_queue, payload, rolled_over=bool(info.continued_run_id))
        self.journal = Journal(Display())
        self._notices = Notices()
        self.journal.listeners.append(self._notices)
        self._asks = Asks(self.journal)
        self.journal.record(first.model_copy(update={"at": info.workflow_start_time.timestamp()}))
        self._reopened = self.journal.state.outcome is not None
        self._steps_before = self.journal.state.spent.steps
        if problem:
            self.journal.fail("invalid_request", problem)

    @workflow.run
    @_takes_one_payload
    async def run(self, request: RawValue = None, *extra: object) -> Ending:  # type: ignore[assignment]
        state = self.journal.state
        engine = Engine(self.journal, self._asks)
        life = asyncio.create_task(engine.run(reopened=self._reopened, announced=self._notices.announced))
        relay = asyncio.create_task(relay_asks(state))
        while not life.done():
            try:
                await workflow.wait_condition(life.done)
            except asyncio.CancelledError:
                # Temporal's own cancel means the same as ours. Eviction from the cache also lands here.
                if (reason := workflow.cancellation_reason()) is None:
                    raise
                if state.outcome is None or state.wake:
                    receive(self.journal, self._asks, Cancel(reason=clip(reason, 400) or None))
        life.result()
        relay.cancel()
        outcome = state.outcome
        if outcome is None:
            # Nothing waits between the last step and here, so the checkpoint holds every signal.
            workflow.continue_as_new({"checkpoint": checkpoint(state)})
        # A workflow that only rolled back a failed run has not failed itself.
        if outcome.status == "failed" and not (self._reopened and state.spent.steps == self._steps_before):
            raise ApplicationError(outcome.detail, ending(state, outcome), type=outcome.reason, non_retryable=True)
        return ending(state, outcome)

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        # Undecoded too: Temporal drops a signal that does not decode, and tells nobody.
        payloads = [arg.payload.data for arg in args]
        if name == RELAY_SIGNAL:
            self._relay(b"".join(payloads))
        elif isinstance(signal := read_signal(name, payloads), Unreadable):
            self.journal.record(Ignored(signal=clip(mend(name), 80), **signal.model_dump()))
        else:
            receive(self.journal, self._asks, signal)

    # The dynamic handler would take these too, but the Web UI offers only the signals that have a name.
    approve, reject, answer, resolve, send, cancel, rollback = map(
        _named, ["approve", "reject", "answer", "resolve", "send", "cancel", "rollback"]
    )

    def _relay(self, payload: bytes) -> None:
        with contextlib.suppress(ValidationError):
            relayed = Relayed.model_validate_json(payload)
            if any(relayed.run in call.children and not call.finished for call in self.journal.state.calls.values()):
                self.journal.record(relayed)

    @workflow.query(name=JOURNAL_QUERY)
    def page(self, start: int = 0) -> Page:
        return self.journal.page(start)
