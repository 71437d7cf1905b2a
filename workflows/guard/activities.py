"""Schedules activities, each under its own timeout and finite retry policy, and turns their errors into data."""

import builtins
import contextlib
from datetime import timedelta
from typing import Any, TypeVar

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError, TimeoutError, TimeoutType

from surefoot.core import messages as m
from surefoot.core.agent_spec import MAX_BACKOFF, Timing
from surefoot.core.base import Arguments, Record, truncate
from surefoot.core.effects import run_context
from surefoot.core.entries import Action, Failure, ItemShared, Recalled, ToolResult, Validated
from surefoot.core.memo import summary_line
from surefoot.core.state import Call
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.rate_limits import PermitWait, rate_limited
from surefoot.workflows.run.display import caption

R = TypeVar("R", bound=Record)

# The worker enforces each timeout itself and says what timed out. The server's own comes this much later.
GRACE = 5.0
_BACKGROUND_BYTES = 4000
STOPPED = Failure(code="not_run", message="The run was stopped first.")
_UNBEGUN = m.Report(failure=Failure(code="unavailable", message="It was cancelled before any worker began it."))
NOT_BEGUN = Failure(code="unavailable", message="It was not begun: its tool was at its limit.")


class Activities:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._state = journal.state

    async def run(
        self, name: str, message: Record, returns: type[R], timing: Timing, summary: str, *, cancel_on_stop: bool = True
    ) -> R | Failure:
        """An activity that is safe to repeat. If it `yields`, it is abandoned when the run concludes."""
        holds, wait = 0, None
        while not (cancel_on_stop and self._state.outcome):
            handle = workflow.start_activity(
                name,
                message,
                result_type=returns,
                start_to_close_timeout=timedelta(seconds=timing.timeout + GRACE),
                heartbeat_timeout=timedelta(seconds=self._state.accepted_spec.heartbeat)
                if self._state.accepted_spec
                else None,
                retry_policy=_retries(timing),
                summary=summary_line(summary),
            )
            if await self._interrupted(handle, cancel_on_stop):
                break
            if (error := handle.exception()) is None:
                result: R = handle.result()
                return result
            if away := rate_limited(error):
                # Each real attempt takes a turn of its own, and only those count.
                wait = PermitWait(self._state) if wait is None or away.failures else wait
                left = {"attempts": timing.attempts - away.failures, "backoff": timing.pause(away.failures + 1)}
                timing = timing.model_copy(update=left)
                await wait.for_turn(away.line)
            elif (failure := _failure(error)).code == m.WORKER_NOT_READY:
                holds += 1
                await self.hold(failure, holds, cancel_on_stop=cancel_on_stop)
            elif failure.code != m.WORKER_STOPPED:
                return failure
        if wait:
            await wait.give_up()
        return STOPPED

    async def errand(self, name: str, summary: str, arguments: Arguments | None = None, call: str = "") -> m.Report:
        """Work on the run's own state, under the policy for validations."""
        errand = m.BuiltinRequest(tail=self._journal.take_unsent(), arguments=arguments or {}, call=call)
        report = await self.run(name, errand, m.Report, self._state.agent_spec.validating, summary)
        return m.Report(failure=report) if isinstance(report, Failure) else report

    async def validate(self, name: str, specimen: m.ValidationRequest, summary: str) -> m.Report:
        """Schema validation is pure, so it can be a local activity, which may run twice."""
        timing = self._state.agent_spec.validating
        try:
            report: m.Report = await workflow.execute_local_activity(
                name,
                specimen,
                result_type=m.Report,
                start_to_close_timeout=timedelta(seconds=timing.timeout),
                retry_policy=_retries(timing),
                summary=summary_line(summary),
            )
        except (ActivityError, ApplicationError, TimeoutError) as error:
            return m.Report(failure=Failure(code="error", message=f"Validation failed: {_failure(error).message}"))
        return report

    async def validated(self, call: Call, report: m.Report) -> m.Report:
        """The report, turned into a failure if its result is an error or breaks the tool's type."""
        if report.failure or report.result.absent:
            return report
        specimen = m.ValidationRequest(result=report.result, tool=call.tool, typed=report.typed)
        verdict = await self.validate(m.VALIDATE_RESULT, specimen, f"{call.id}: {call.tool}")
        problem = verdict.failure.message if verdict.failure else None
        self._journal.record(Validated(what="result", call=call.id, problem=problem, seconds=verdict.seconds))
        if verdict.failure:
            return report.model_copy(update={"failure": verdict.failure})
        for name, result in report.shared.items():
            self._journal.record(ItemShared(call=call.id, name=name, result=result))
        return report

    async def consult(
        self, part: m.Part, call: Call, *, arguments: Arguments | None = None, cancel_on_stop: bool = True
    ) -> m.Report:
        """Run a read, or a hook that changes nothing. `NotYet` is waited out on a durable timer."""
        card = self._state.agent_spec.tools[call.tool]
        if part != "call" and part not in card.hooks:
            return m.Report(failure=Failure(code="changed", message=f"{call.tool} no longer has a {part} hook."))
        timing, waits = (card.timing, 0) if part == "call" else (card.hooks[part].timing, card.hooks[part].waits)
        for waited in range(waits + 1):
            invocation = self._invocation(part, call, timing, arguments)
            summary = caption(self._state, part, call)
            report = await self.run(
                m.activity_for(part), invocation, m.Report, timing, summary, cancel_on_stop=cancel_on_stop
            )
            if isinstance(report, Failure):
                return m.Report(failure=report)
            self._note_memories(call, report)
            if report.failure is None or report.failure.code != "not_yet":
                return report
            reason = report.failure.message
            if waited < waits:
                await self.pause(
                    report.failure.retry_after or 0, f"{summary}: not yet. {reason}", cancel_on_stop=cancel_on_stop
                )
        return m.Report(failure=Failure(code="not_ready", message=f"Still not ready after {waits} waits. {reason}"))

    async def attempt(self, action: Action, call: Call) -> m.Report:
        """One attempt at a write or an undo. Temporal never retries it: a last failure can hide one that landed."""
        card = self._state.agent_spec.tools[call.tool]
        part: m.Part = "call" if action == "do" else "undo"
        timing = card.timing if action == "do" else card.hooks.get("undo", card).timing
        handle = workflow.start_activity(
            m.activity_for(part),
            self._invocation(part, call, timing).model_copy(update={"settle": card.settle}),
            result_type=m.Report,
            start_to_close_timeout=timedelta(seconds=timing.timeout + card.settle + GRACE),
            heartbeat_timeout=timedelta(seconds=self._state.agent_spec.heartbeat),
            retry_policy=RetryPolicy(maximum_attempts=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            summary=summary_line(caption(self._state, part, call)),
        )
        # Cancelling only sets `ctx.cancelled`. The attempt is still seen to its end.
        await self._interrupted(handle, action == "do")
        error = None if handle.cancelled() else handle.exception()
        if error is None and not handle.cancelled():
            report: m.Report = handle.result()
            self._note_memories(call, report)
            return report
        if rate_limited(error):
            return m.Report(failure=NOT_BEGUN)
        return (
            m.Report(failure=failure)
            if (failure := _failure(error)).code == m.WORKER_NOT_READY
            else _lost(error, timing)
        )

    async def hold(self, failure: Failure, holds: int, *, cancel_on_stop: bool) -> None:
        """A missing key or a database that is down says nothing of the call, so it uses up no attempt."""
        # Hourly after a day. Each try adds to a history that cannot roll over meanwhile, and Temporal caps its length.
        seconds = min(2 ** min(holds, 10) / 2, 300) if holds < 300 else 3600
        await self.pause(seconds, f"Held up: {failure.message}", cancel_on_stop=cancel_on_stop)

    async def pause(self, seconds: float, summary: str, *, cancel_on_stop: bool = True) -> None:
        if seconds <= 0:
            return
        try:
            await workflow.wait_condition(
                lambda: cancel_on_stop and self._state.outcome is not None,
                timeout=seconds,
                timeout_summary=summary_line(summary),
            )
        except builtins.TimeoutError:
            return

    def _note_memories(self, call: Call, report: m.Report) -> None:
        if report.recalled:
            self._journal.record(Recalled(memories=report.recalled, call=call.id))

    async def _interrupted(self, handle: workflow.ActivityHandle[Any], cancel_on_stop: bool) -> bool:
        """Wait for the activity, cancelling it if the run concludes first."""
        await workflow.wait_condition(lambda: handle.done() or (cancel_on_stop and self._state.outcome is not None))
        if handle.done():
            return False
        handle.cancel()
        await workflow.wait_condition(handle.done)
        if not handle.cancelled():
            handle.exception()  # Marks it as seen, or asyncio logs it.
        return True

    def _invocation(self, part: m.Part, call: Call, timing: Timing, arguments: Arguments | None = None) -> m.Invocation:
        state = self._state
        before_the_write = part in ("call", "check", "approval", "once")
        # Another call may have refreshed the contract. This one goes by the card that it was admitted under.
        card = call.tool_digest if arguments is None and part != "undo" else state.agent_spec.tools[call.tool].digest
        return m.Invocation(
            run=state.run,
            step=call.step,
            call=call.id,
            tool=call.tool,
            arguments=call.arguments if arguments is None else arguments,
            key=state.key(call, "undo" if part in ("undo", "undo_reconcile") else "do"),
            timeout=timing.timeout,
            background=self._background(call),
            tool_digest=card if before_the_write or part == "undo" else None,
            result=None if before_the_write else call.result or ToolResult(absent=True),
            user=state.request.user,
            role=state.request.role,
            omitted=self._omitted(call) if part == "call" else [],
        )

    def _omitted(self, call: Call) -> list[str]:
        """A fallback and a re-read copy the arguments of an earlier call, with its defaults already filled in."""
        calls = self._state.calls
        omitted = [name for name in call.arguments if name not in call.proposal.arguments]
        source = calls.get(call.fallback_for or call.reread_of or "")
        if source is None:
            return omitted
        return omitted + [name for name in self._omitted(source) if name in call.proposal.arguments]

    def _background(self, call: Call) -> m.RunContext | m.JournalTail:
        state = self._state
        if len(state.effects) * 80 + len(state.request.goal) <= _BACKGROUND_BYTES:
            background = run_context(state, call.id)
            if len(background.model_dump_json()) <= _BACKGROUND_BYTES:
                return background
        return self._journal.take_unsent()


def _retries(timing: Timing) -> RetryPolicy:
    return RetryPolicy(
        maximum_attempts=timing.attempts,
        initial_interval=timedelta(seconds=max(timing.backoff, 0.001)),
        maximum_interval=timedelta(seconds=max(timing.backoff, MAX_BACKOFF)),
    )


def _failure(error: BaseException | None) -> Failure:
    cause = error.cause if isinstance(error, ActivityError) else error
    if isinstance(cause, ApplicationError):
        # The user's code can raise one too, with any details.
        with contextlib.suppress(ValidationError, IndexError):
            return Failure.model_validate(cause.details[0])
        return Failure(
            code=m.WORKER_NOT_READY if cause.type == m.WORKER_NOT_READY else "error",
            message=truncate(cause.message, 2000),
        )
    if isinstance(cause, TimeoutError) and cause.type != TimeoutType.HEARTBEAT:
        return Failure(code="timeout", message="It did not finish in time.")
    return Failure(code="lost", message="The worker that ran it was lost.")


def _lost(error: BaseException | None, timing: Timing) -> m.Report:
    """The report for an attempt that sent none. Whatever the error says, the write may have happened."""
    cause = error.cause if isinstance(error, ActivityError) else None
    failure = _failure(error)
    if isinstance(error, ActivityError) and not error.started_event_id and isinstance(cause, CancelledError):
        return _UNBEGUN
    if failure.changed_nothing:
        failure = Failure(code="error", message=failure.message)
    # With no heartbeat to go by, the attempt may have begun just now.
    deadline = workflow.time() + timing.timeout
    if isinstance(cause, TimeoutError) and cause.last_heartbeat_details:
        # The tool can send heartbeats of its own.
        with contextlib.suppress(ValidationError):
            deadline = m.Heartbeat.model_validate(cause.last_heartbeat_details[0]).deadline or deadline
    return m.Report(failure=failure, deadline=deadline, still_running=failure.code == "timeout")
