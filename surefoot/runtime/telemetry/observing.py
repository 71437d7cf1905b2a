"""The Temporal interceptor that feeds spans and metrics. It schedules nothing, so it never changes a history."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import structlog
from temporalio import activity, worker, workflow
from temporalio.exceptions import ApplicationError

from surefoot.activities.host import Host
from surefoot.core import entries as e
from surefoot.core import messages as m
from surefoot.core.built_ins import built_ins
from surefoot.core.calls import Decision, Failure
from surefoot.core.model import Usage
from surefoot.core.names import WORKFLOW
from surefoot.core.state import Call, State

log = structlog.get_logger("surefoot")

_PURPOSES = {m.DECIDE: "decide", m.SUMMARISE: "summarise", m.ROUTE: "route"}

# These codes are not errors: a hook returns the first two on purpose, and the last is a worker's normal shutdown.
_NO_ERRORS = ("not_yet", "not_happened", m.WORKER_STOPPED)


@dataclass
class Attempt:
    """One attempt by a tool, a hook or a model. The observer reads it once the attempt is over."""

    model: str = ""
    code: str | None = None
    """The failure code, if the attempt gave no result."""
    usage: Usage | None = None
    started: bool = True
    """False if it was rate-limited, or its packet had to be shortened first. It is then not traced or counted."""

    @property
    def error(self) -> str | None:
        return None if self.code in _NO_ERRORS else self.code


class Observer(Protocol):
    def tool(self, part: str, invocation: m.Invocation, attempt: Attempt) -> AbstractContextManager[None]: ...

    def model(self, purpose: str, attempt: Attempt) -> AbstractContextManager[None]: ...

    def entry(self, facts: "RunFacts", state: State, entry: e.Entry) -> None:
        """Called inside the workflow, so it must not block. A replay does not call it."""


class RunFacts:
    """Facts that an observer needs for an entry, but that the state has dropped by then. A replay rebuilds them."""

    def __init__(self, state: State, first: e.Entry) -> None:
        self.asks = dict(state.asks)
        self.child_started_at: dict[str, float] = {}
        self.unknown = {call.id for call in state.written() if call.unknown_cause}
        self.worked = not (isinstance(first, e.Resumed) and first.checkpoint.get("outcome"))
        """False in a workflow that only rolls back a run which had ended."""

    def add(self, entry: e.Entry) -> None:
        match entry:
            case e.Asked():
                self.asks[entry.ask.id] = entry.ask
            case e.Answered():
                self.asks.pop(entry.ask, None)
            case e.ChildStarted():
                self.child_started_at[entry.run] = entry.at
            case e.ChildEnded():
                self.child_started_at.pop(entry.run, None)
            case e.OutcomeUnknown():
                self.unknown.add(entry.call)
            case e.Returned() | e.NotApplied() | e.Undone() | e.UndoFailed():
                self.unknown.discard(entry.call)
            case e.Continued():
                self.worked = True


def tool_of(state: State, call: Call) -> str:
    """The tool's name for a label. Names that the model invented are replaced: they are untrusted and unbounded."""
    known = call.tool in state.agent_spec.tools or call.tool in built_ins(state.agent_spec)
    return call.tool if known else "(unknown)"


class TelemetryInterceptor(worker.Interceptor):
    def __init__(self, host: Host, observer: Observer) -> None:
        self._host = host
        self._observer = observer

    def intercept_activity(self, next: worker.ActivityInboundInterceptor) -> worker.ActivityInboundInterceptor:
        return _Activities(next, self._host, self._observer)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        observer = self._observer

        class Runs(worker.WorkflowInboundInterceptor):
            async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
                if workflow.info().workflow_type == WORKFLOW:
                    journal = workflow.instance().journal
                    journal.listeners.append(_listener(observer, RunFacts(journal.state, journal.entries[0])))
                return await self.next.execute_workflow(input)

        return Runs


def _listener(observer: Observer, facts: RunFacts) -> Callable[[State, e.Entry], None]:
    def listen(state: State, entry: e.Entry) -> None:
        if not workflow.unsafe.is_replaying():
            try:
                observer.entry(facts, state, entry)
            except Exception:  # An error here would fail the workflow task, and so block the run.
                log.exception("telemetry failed", run=state.run)
        facts.add(entry)

    return listen


class _Activities(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, host: Host, observer: Observer) -> None:
        super().__init__(next)
        self._host = host
        self._observer = observer

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        name, message = activity.info().activity_type, next(iter(input.args), None)
        if isinstance(message, m.Invocation):
            attempt = Attempt()
            with self._observer.tool(name.removeprefix("surefoot."), message, attempt):
                return await self._perform(input, attempt)
        if name not in _PURPOSES:
            return await self.next.execute_activity(input)
        agent_spec = self._host.agent_spec
        attempt = Attempt(
            message.model if isinstance(message, m.DecideRequest) else agent_spec.small_model or agent_spec.model
        )
        with self._observer.model(_PURPOSES[name], attempt):
            result = await self._perform(input, attempt)
            if isinstance(message, m.BuiltinRequest):
                # The run's spec can differ from this worker's. The activity has just cached the run's state.
                with contextlib.suppress(Exception):
                    agent_spec = (await self._host.state(message.tail)).agent_spec
                    attempt.model = agent_spec.small_model or agent_spec.model
            return result

    async def _perform(self, input: worker.ExecuteActivityInput, attempt: Attempt) -> Any:
        try:
            result = await self.next.execute_activity(input)
        except BaseException as error:
            # Record only the code, because a message can quote arguments or results.
            attempt.code = (error.type if isinstance(error, ApplicationError) else None) or _code(error)
            attempt.started = attempt.code != m.RATE_LIMITED
            raise
        match result:
            case m.Report(failure=Failure(code=code)):
                attempt.code = code
            case m.DecideResult(decision=Decision(usage=usage)) | m.TextReply(usage=usage):
                attempt.usage = usage
            case m.DecideResult(overflow=str()):
                attempt.code = "overflow"
            case m.DecideResult():
                attempt.started = False
        return result


def _code(error: BaseException) -> str:
    return "error" if isinstance(error, Exception) else "cancelled"
