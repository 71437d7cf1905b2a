"""Schedules activities, each with its own timeout and finite retry policy, and turns their errors into data."""

import builtins
import contextlib
import re
from datetime import timedelta
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError, TimeoutError, TimeoutType

from surefoot.core import messages as m
from surefoot.core.agent_spec import MAX_BACKOFF, Timing
from surefoot.core.base import Arguments, Record, truncate
from surefoot.core.calls import Action, Failure
from surefoot.core.entries import Attached, ItemShared, Recalled, UntrustedRead, Validated
from surefoot.core.memo import summary_line
from surefoot.core.state import Call, GuardState
from surefoot.workflows.guard.invocations import call_summary, invocation_for
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.rate_limits import PermitWait, rate_limited
from surefoot.workflows.guard.refused import STOPPED

R = TypeVar("R", bound=Record)

# The worker enforces each timeout itself, so that it can say what timed out. The server's timeout is this much later.
GRACE = 5.0
# A model call heartbeats rarely, so its heartbeat timeout is this much longer.
_EXTRA_HEARTBEAT_SECONDS = dict.fromkeys((m.DECIDE, m.SUMMARISE, m.ROUTE), 1.0)
NO_PERMIT = Failure(code="unavailable", message="It was not begun: its tool was at its limit.")
# Pydantic's message. `Page` was the name of `JournalPage` in 0.1.
_UNREADABLE_JOURNAL = re.compile(r"\d+ validation errors? for Page\n")
_NEVER_STARTED = Failure(code="unavailable", message="It was cancelled before any worker began it.")


class Activities:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._state: GuardState = journal.state

    async def run(
        self,
        name: str,
        message: BaseModel,
        returns: type[R],
        timing: Timing,
        summary: str,
        *,
        cancel_on_stop: bool = True,
    ) -> R | Failure:
        """Run an activity that is safe to repeat. Temporal retries it."""
        deferrals, wait = 0, None
        while not (cancel_on_stop and self._state.outcome):
            agent_spec = self._state.accepted_spec
            extra = _EXTRA_HEARTBEAT_SECONDS.get(name, 0)
            handle = workflow.start_activity(
                name,
                message,
                result_type=returns,
                start_to_close_timeout=timedelta(seconds=timing.timeout + GRACE),
                heartbeat_timeout=timedelta(seconds=agent_spec.heartbeat + extra) if agent_spec else None,
                retry_policy=_retry_policy(timing),
                summary=summary_line(summary),
            )
            if await self.was_cancelled(handle, cancel_on_stop):
                break
            if (error := handle.exception()) is None:
                result: R = handle.result()
                return result
            if limited := rate_limited(error):
                # A rate-limit rejection does not use up a retry. Each real attempt needs a new permit.
                wait = PermitWait(self._state) if wait is None or limited.failures else wait
                left = {
                    "attempts": timing.attempts - limited.failures,
                    "backoff": timing.delay_after(limited.failures + 1),
                }
                timing = timing.model_copy(update=left)
                await wait.acquire(limited.line)
            elif (failure := _failure(error)).code == m.WORKER_NOT_READY or (
                _is_too_new_for_0_1(error) and workflow.patched("wait-for-newer-worker")
            ):
                deferrals += 1
                await self.wait_for_worker(failure, deferrals, cancel_on_stop=cancel_on_stop)
            elif failure.code != m.WORKER_STOPPED:
                return failure
        if wait:
            await wait.release()
        return STOPPED

    async def run_on_state(
        self, name: str, summary: str, arguments: Arguments | None = None, call: str = ""
    ) -> m.Report:
        """Run one of the engine's own activities that reads the run's state. It has the policy for validations."""
        request = m.BuiltinRequest(tail=self._journal.take_unsent(), arguments=arguments or {}, call=call)
        report = await self.run(name, request, m.Report, self._state.agent_spec.validating, summary)
        return m.Report(failure=report) if isinstance(report, Failure) else report

    async def validate(self, name: str, request: m.ValidationRequest, summary: str) -> m.Report:
        """Validate against a schema. That has no side effects, so it can be a local activity, which may run twice."""
        timing = self._state.agent_spec.validating
        try:
            report: m.Report = await workflow.execute_local_activity(
                name,
                request,
                result_type=m.Report,
                start_to_close_timeout=timedelta(seconds=timing.timeout),
                retry_policy=_retry_policy(timing),
                summary=summary_line(summary),
            )
        except (ActivityError, ApplicationError, TimeoutError) as error:
            return m.Report(failure=Failure(code="error", message=f"Validation failed: {_failure(error).message}"))
        return report

    async def validate_result(self, call: Call, report: m.Report) -> m.Report:
        """Return the report, as a failure if its result is an error or does not fit the tool's type."""
        if report.failure or report.result.absent:
            return report
        request = m.ValidationRequest(result=report.result, tool=call.tool, typed=report.typed)
        verdict = await self.validate(m.VALIDATE_RESULT, request, f"{call.id}: {call.tool}")
        problem = verdict.failure.message if verdict.failure else None
        self._journal.record(Validated(what="result", call=call.id, problem=problem, seconds=verdict.seconds))
        if verdict.failure:
            return report.model_copy(update={"failure": verdict.failure})
        if report.result.files:
            report = self._record_files(call, report)
        for name, result in report.shared.items():
            self._journal.record(ItemShared(call=call.id, name=name, result=result))
        return report

    def _record_files(self, call: Call, report: m.Report) -> m.Report:
        """During a deploy, a 0.1 workflow can be given a result with files. It ignored them, so its replay must too."""
        if not patched("files", call.id):
            return report.model_copy(update={"result": report.result.model_copy(update={"files": []})})
        self._journal.record(Attached(files=report.result.files, call=call.id))
        return report

    async def run_read_only(
        self, part: m.Part, call: Call, *, arguments: Arguments | None = None, cancel_on_stop: bool = True
    ) -> m.Report:
        """Run a read, or a hook that changes nothing. After `NotYet`, the hook runs again on a durable timer."""
        tool = self._state.definition(call)
        if part != "call" and part not in tool.hooks:
            return m.Report(failure=Failure(code="changed", message=f"{call.tool} no longer has a {part} hook."))
        timing, waits = (tool.timing, 0) if part == "call" else (tool.hooks[part].timing, tool.hooks[part].waits)
        for waited in range(waits + 1):
            invocation = invocation_for(self._journal, part, call, timing, arguments)
            name, summary = m.activity_for(part), call_summary(self._state, part, call)
            report = await self.run(name, invocation, m.Report, timing, summary, cancel_on_stop=cancel_on_stop)
            if isinstance(report, Failure):
                return m.Report(failure=report)
            self.record_memories(call, report)
            if report.failure is None or report.failure.code != "not_yet":
                return report
            reason, seconds = report.failure.message, report.failure.retry_after or 0
            if waited < waits:
                await self.sleep(seconds, f"{summary}: not yet. {reason}", cancel_on_stop=cancel_on_stop)
        return m.Report(failure=Failure(code="not_ready", message=f"Still not ready after {waits} waits. {reason}"))

    async def attempt(self, action: Action, call: Call) -> m.Report:
        """Make one attempt at a write or an undo.

        Temporal must never retry it. Temporal reports only the last failure, which could hide an attempt that
        succeeded. `Writes.run_attempts` decides on any retry.
        """
        tool = self._state.definition(call)
        part: m.Part = "call" if action == "do" else "undo"
        timing = tool.timing if action == "do" else tool.hooks.get("undo", tool).timing
        heartbeat = self._state.agent_spec.heartbeat
        handle = workflow.start_activity(
            m.activity_for(part),
            invocation_for(self._journal, part, call, timing).model_copy(update={"settle": tool.settle}),
            result_type=m.Report,
            start_to_close_timeout=timedelta(seconds=timing.timeout + tool.settle + GRACE),
            heartbeat_timeout=timedelta(seconds=heartbeat),
            retry_policy=RetryPolicy(maximum_attempts=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            summary=summary_line(call_summary(self._state, part, call)),
        )
        # A cancel only sets `ctx.cancelled`. The workflow still waits for the attempt to end.
        await self.was_cancelled(handle, action == "do")
        error = None if handle.cancelled() else handle.exception()
        if error is None and not handle.cancelled():
            report: m.Report = handle.result()
            self.record_memories(call, report)
            return report
        if rate_limited(error):
            return m.Report(failure=NO_PERMIT)
        if (failure := _failure(error)).code == m.WORKER_NOT_READY:
            return m.Report(failure=failure)
        return _report_for_lost_attempt(error, call, timing, heartbeat)

    async def wait_for_worker(self, failure: Failure, deferrals: int, *, cancel_on_stop: bool) -> None:
        """Wait after a worker lacked a key or a database. The call did not fail, so it keeps all its attempts."""
        # After a day, try hourly. Each try adds to a history that cannot roll over meanwhile, and Temporal limits it.
        seconds = min(2 ** min(deferrals, 10) / 2, 300) if deferrals < 300 else 3600
        await self.sleep(seconds, f"Held up: {failure.message}", cancel_on_stop=cancel_on_stop)

    async def sleep(self, seconds: float, summary: str, *, cancel_on_stop: bool = True) -> None:
        if seconds <= 0:
            return
        with contextlib.suppress(builtins.TimeoutError):
            await workflow.wait_condition(
                lambda: cancel_on_stop and self._state.outcome is not None,
                timeout=seconds,
                timeout_summary=summary_line(summary),
            )

    def record_memories(self, call: Call, report: m.Report) -> None:
        if report.recalled:
            self._journal.record(Recalled(memories=report.recalled, call=call.id))
        if report.read_untrusted:
            self._journal.record(UntrustedRead(call=call.id))

    async def was_cancelled(
        self, handle: workflow.ActivityHandle[Any], cancel_on_stop: bool, held: Call | None = None
    ) -> bool:
        """Wait for the activity. With `cancel_on_stop`, cancel it if the run concludes or `held` is withdrawn."""
        await workflow.wait_condition(
            lambda: handle.done() or (cancel_on_stop and bool(self._state.outcome or (held and held.withdrawn)))
        )
        if handle.done():
            return False
        handle.cancel()
        await workflow.wait_condition(handle.done)
        if not handle.cancelled():
            handle.exception()  # asyncio logs an exception that nobody has read.
        return True


def _retry_policy(timing: Timing) -> RetryPolicy:
    return RetryPolicy(
        maximum_attempts=timing.attempts,
        initial_interval=timedelta(seconds=max(timing.backoff, 0.001)),
        maximum_interval=timedelta(seconds=max(timing.backoff, MAX_BACKOFF)),
    )


def _is_too_new_for_0_1(error: BaseException) -> bool:
    """Whether a worker of 0.1 queried the run's journal, and found an entry that it does not know."""
    cause = error.cause if isinstance(error, ActivityError) else None
    return isinstance(cause, ApplicationError) and _UNREADABLE_JOURNAL.match(cause.message) is not None


def _failure(error: BaseException | None) -> Failure:
    cause = error.cause if isinstance(error, ActivityError) else error
    if isinstance(cause, ApplicationError):
        # A user's code can raise an ApplicationError too, with any details.
        with contextlib.suppress(ValidationError, IndexError):
            return Failure.model_validate(cause.details[0])
        code = m.WORKER_NOT_READY if cause.type == m.WORKER_NOT_READY else "error"
        return Failure(code=code, message=truncate(cause.message, 2000))
    if isinstance(cause, TimeoutError) and cause.type != TimeoutType.HEARTBEAT:
        return Failure(code="timeout", message="It did not finish in time.")
    return Failure(code="lost", message="The worker that ran it was lost.")


def _report_for_lost_attempt(error: BaseException | None, call: Call, timing: Timing, heartbeat: float) -> m.Report:
    """The attempt sent no report of its own. Whatever the error says, the write may have happened."""
    cause = error.cause if isinstance(error, ActivityError) else None
    failure = _failure(error)
    if isinstance(error, ActivityError) and not error.started_event_id and isinstance(cause, CancelledError):
        return m.Report(failure=_NEVER_STARTED)
    if failure.changed_nothing:
        failure = Failure(code="error", message=failure.message)
    # If no heartbeat gave the deadline, assume that the attempt began just now.
    deadline = workflow.time() + timing.timeout
    if isinstance(cause, TimeoutError) and cause.last_heartbeat_details:
        # The tool's own code can send heartbeats too, with any details.
        with contextlib.suppress(ValidationError):
            deadline = m.Heartbeat.model_validate(cause.last_heartbeat_details[0]).deadline or deadline
    elif isinstance(cause, TimeoutError) and cause.type == TimeoutType.HEARTBEAT and patched("silent-write", call.id):
        # Temporal waited this long for a first heartbeat, so the attempt began at least this long ago.
        deadline -= heartbeat
    return m.Report(failure=failure, deadline=deadline, still_running=failure.code == "timeout")
