"""The activities that run a user's tool or hook. The call and each kind of hook have their own activity type."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, get_args

import structlog
from pydantic import ValidationError
from temporalio import activity

from surefoot.activities.controls.admission import TOO_SLOW, Admission
from surefoot.activities.controls.charges import CappedCall
from surefoot.activities.failures import failure, from_exception, retryable
from surefoot.activities.host import Host
from surefoot.activities.rate_limits import take_permit
from surefoot.activities.supervision import heartbeating, in_thread, interruptible
from surefoot.activities.tools.exceptions import report_for_exception
from surefoot.activities.tools.return_values import report_for
from surefoot.activities.user_call import UserCall
from surefoot.activities.values import arguments, typed_results
from surefoot.activities.values.core_schemas import runs_user_code
from surefoot.activities.values.results import IncompleteResult, is_small_and_plain, original_value, pack
from surefoot.activities.values.to_json import decode_binary
from surefoot.authoring.context import ActivityContext
from surefoot.authoring.schema_signatures import SchemaSignature
from surefoot.authoring.tool_implementation import ToolImplementation
from surefoot.core import messages as m
from surefoot.core.agent_spec import HookName
from surefoot.core.base import explain_errors, sanitize_text, truncate
from surefoot.core.calls import ToolResult
from surefoot.core.effects import run_context
from surefoot.core.memory import is_untrusted
from surefoot.environment.redaction import redact
from surefoot.mcp.replies import without_reply
from surefoot.storage import WorkerNotReady

CHANGED = m.Report(failure=failure("changed", "The worker has another version of this tool, or lacks it."))
_ADMIT_AGAIN = object()
_TOO_LATE = m.Report(failure=failure("unavailable", "The worker could not begin it before its deadline."))

# How long to wait for a write's result to be stored. It is less than the margin on the activity's timeout.
_STORING_SECONDS = 4.0

_AFTER_THE_WRITE = ("verify", "reconcile", "undo", "undo_reconcile")

# Failures that are a hook's deliberate answer, so a retry would not change them.
_NEVER_RETRIED = ("not_happened", "bad_result")

# Writes that outlived their activity. asyncio keeps only weak references to tasks.
_ORPHANS: set[asyncio.Task[m.Report]] = set()


def activities(host: Host) -> list[Callable[..., Any]]:
    def define(part: m.Part) -> Callable[..., Any]:
        @activity.defn(name=m.activity_for(part))
        async def invoke(invocation: m.Invocation) -> m.Report:
            tool = host.tool(invocation.tool, invocation.tool_digest)
            if tool is None or (part != "call" and part not in tool.hooks):
                return CHANGED
            with structlog.contextvars.bound_contextvars(
                run=invocation.run, step=invocation.step, call=invocation.call
            ):
                return await _Attempt(host, tool, part, invocation).run()

        return invoke

    @activity.defn(name=m.LOOK_AT_CAPS)
    async def look_at_caps(invocation: m.Invocation) -> m.Report:
        if (tool := host.tool(invocation.tool, invocation.tool_digest)) is None:
            return CHANGED
        with heartbeating():
            return await interruptible(_admission(host, tool, invocation).look_at_caps(), invocation.timeout)

    return [look_at_caps, define("call"), *map(define, get_args(HookName))]


def _admission(host: Host, tool: ToolImplementation, invocation: m.Invocation) -> Admission:
    """A fallback also counts against the caps of the tools that it replaces."""
    calls = [(tool, invocation)]
    for name, its_arguments in invocation.replaces.items():
        if replaced := host.tool(name, None):
            calls.append((replaced, invocation.model_copy(update={"tool": name, "arguments": its_arguments})))
    # A cap's functions get their arguments as a `check` hook does.
    capped = [CappedCall(its.caps, call, _Attempt(host, its, "check", call).given) for its, call in calls if its.caps]
    return Admission(host.controls, host.agent.name, invocation, capped)


class _StoredValueInvalid(Exception):
    """Stored arguments or a stored result that can no longer be validated."""


class _Attempt:
    def __init__(self, host: Host, tool: ToolImplementation, part: m.Part, invocation: m.Invocation) -> None:
        self._host = host
        self._tool = tool
        self._part: m.Part = part
        self._invocation = invocation
        self._admission = (
            _admission(host, tool, invocation) if part == "call" and invocation.settle is not None else None
        )
        # Count from when the server started the activity. The workflow assumes the same if this worker is lost.
        self._deadline = activity.info().started_time.timestamp() + invocation.timeout
        self._begun = self._returned = False
        self._hold_permit: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        self._ctx = ActivityContext(
            user=invocation.user,
            tenant=invocation.tenant,
            role=invocation.role,
            deps=host.deps,
            run=invocation.run,
            idempotency_key=invocation.key,
            deadline=datetime.fromtimestamp(self._deadline, UTC),
        )

    @cached_property
    def _function(self) -> Callable[..., Any]:
        return self._tool.function if self._part == "call" else self._tool.hooks[self._part].function

    @cached_property
    def _call(self) -> UserCall:
        return UserCall(self._function)

    async def run(self) -> m.Report:
        began, settle = time.monotonic(), self._invocation.settle
        with heartbeating(self._heartbeat):
            if self._part == "call" and self._tool.limit:
                # A paused write must not use up the rate.
                if self._admission and (held := await self._admission.look_at_pauses()):
                    return held
                key = m.LimitKey(kind="tool", name=self._tool.name, call=self._invocation.call)
                self._hold_permit = await take_permit(self._host, key)
            try:
                with self._hold_permit():
                    report = await (self._run_abandonable() if settle is None else self._run_write(settle))
            finally:
                self._ctx.cancelled = True
        if (
            settle is None
            and report.failure
            and report.failure.is_transient
            and report.failure.code not in _NEVER_RETRIED
        ):
            raise retryable(report.failure) from None
        recalled = [
            memory.model_copy(update={"text": truncate(memory.text, 200)}) for memory in self._ctx.recalled[:20]
        ]
        deadline = report.deadline or self._deadline
        update = {"seconds": time.monotonic() - began, "deadline": deadline, "recalled": recalled}
        read = any(map(is_untrusted, self._ctx.recalled)) or any(item.untrusted for item in self._ctx.items_read)
        update["read_untrusted"] = read and self._part == "call"
        return report.model_copy(update=update)

    async def _run_abandonable(self) -> m.Report:
        try:
            return await interruptible(self._perform(), self._deadline - time.time())
        except TimeoutError:
            return self._timed_out()

    async def _run_write(self, settle: float) -> m.Report:
        """Nothing interrupts a write before its deadline. A result that comes in the `settle` time still counts."""
        work = asyncio.create_task(self._perform())
        await self._wait(work, self._deadline)
        if not work.done() and not self._returned:
            self._ctx.cancelled = True
            if self._call.cancellable or not self._begun:
                work.cancel()
            await self._wait(work, max(self._deadline + settle, time.time() + 0.1))
        if self._returned:
            # The write has been applied. A slow store for its result must not turn it into a timeout.
            await self._wait(work, time.time() + _STORING_SECONDS)
        if not self._begun and (not work.done() or work.cancelled()):
            return TOO_SLOW if self._admission and self._admission.in_progress else _TOO_LATE
        if not work.done():
            _ORPHANS.add(work)
            work.add_done_callback(_ORPHANS.discard)
            return self._timed_out().model_copy(update={"still_running": True})
        return self._timed_out() if work.cancelled() else work.result()

    async def _wait(self, work: asyncio.Task[m.Report], until: float) -> None:
        while not work.done() and (left := until - time.time()) > 0:
            try:
                await asyncio.wait([work], timeout=left)
            except asyncio.CancelledError:
                self._ctx.cancelled = True
                if not activity.is_cancelled():
                    raise

    async def _perform(self) -> m.Report:
        try:
            given = await self.given(self._names())
        except WorkerNotReady as error:
            raise retryable(failure(m.WORKER_NOT_READY, str(error))) from None
        except _StoredValueInvalid as error:
            # For a call, "refused" prevents a retry and the fallback. A later hook is retried: a deploy may fix it.
            code = "unavailable" if self._part in _AFTER_THE_WRITE else "refused"
            return m.Report(failure=failure(code, f"It was not begun. {error}"))
        except IncompleteResult as error:
            return m.Report(failure=failure("refused", str(error), needs_result=True))
        except Exception as error:
            return m.Report(failure=failure("unavailable", f"It was not begun: {from_exception(error).message}"))

        def begin() -> object:
            # Check the deadline last. A worker that was paused must not start a write that is already reconciled.
            self._begun = True
            if time.time() >= self._deadline:
                self._begun = False
                return _TOO_LATE
            if self._admission and self._admission.has_expired():
                self._begun = False
                return _ADMIT_AGAIN
            with self._hold_permit():
                return self._function(**given)

        value = _ADMIT_AGAIN
        while value is _ADMIT_AGAIN:
            if self._admission and (refusal := await self._admission.admit()):
                return refusal
            try:
                with self._hold_permit():
                    value = await self._call.run(begin)
            except Exception as error:
                return report_for_exception(self._tool, self._part, self._invocation, error)
        if value is _TOO_LATE:
            return _TOO_LATE
        self._returned = True
        adapter = self._tool.signature.result
        if is_small_and_plain(value) and not runs_user_code(adapter):
            report = self._report_for(value)
        else:
            report = await in_thread(lambda: self._report_for(value))
        if put := self._ctx.pending_items:
            store, run = self._host.store, self._invocation.run
            shared = await in_thread(lambda: {name: pack(item, store, run) for name, item in put.items()})
            report = report.model_copy(update={"shared": shared})
        return report

    def _report_for(self, value: object) -> m.Report:
        tool, store, run = self._tool, self._host.store, self._invocation.run
        adapter = tool.signature.result
        if adapter is None or self._part not in ("call", "reconcile"):
            return report_for(tool, self._part, value, store, self._invocation.result, run)
        serialised, typed = typed_results.serialise(adapter, value)
        report = report_for(tool, self._part, serialised, store, run=run)
        if not typed or report.failure or report.result.absent:
            return report
        result = report.result
        if tool.policy.writes:
            wanted = any(hook.definition.needs_result for hook in tool.hooks.values())
            has_secrets = bool(tool.policy.secret_results)
            details = typed_results.details_for_hooks(adapter, value, has_secrets=has_secrets) if wanted else {}
            result = result.model_copy(update={"typed": True} | details)
        return report.model_copy(update={"typed": True, "result": result})

    def _names(self) -> list[str]:
        return self._tool.signature.takes if self._part == "call" else self._tool.hooks[self._part].names

    async def given(self, names: list[str]) -> dict[str, Any]:
        signature, invocation = self._tool.signature, self._invocation
        values: dict[str, Any] = {}
        if set(names) & set(signature.offered):
            blocks = runs_user_code(signature.adapter)
            values = await in_thread(lambda: self._arguments(names)) if blocks else self._arguments(names)
        if "ctx" in names:
            values["ctx"] = await self._context()
        if "result" in names and (result := invocation.result):
            values["result"] = await in_thread(lambda: self._result(result))
        return {name: values[name] for name in names}

    def _arguments(self, names: list[str]) -> dict[str, Any]:
        signature, stored = self._tool.signature, self._invocation.arguments
        if self._part == "call" and isinstance(signature, SchemaSignature):
            stored = signature.without_defaults(stored, self._invocation.omitted)
        try:
            return arguments.by_name(signature, stored, names, after_write=self._part in _AFTER_THE_WRITE)
        except ValidationError as error:
            raise _StoredValueInvalid(
                f"The call's arguments no longer fit the tool's types: {explain_errors(error)}."
            ) from None

    def _result(self, result: ToolResult) -> object:
        value, adapter = without_reply(original_value(result, self._host.store)), self._tool.signature.result
        try:
            value = typed_results.restore(adapter, result, value) if adapter and not result.absent else value
        except ValidationError as error:
            raise _StoredValueInvalid(
                f"The call's result no longer fits the tool's return type: {explain_errors(error)}."
            ) from None
        return decode_binary(value) if result.fidelity == "base64" else value

    async def _context(self) -> ActivityContext:
        background = self._invocation.background
        if isinstance(background, m.JournalTail):
            background = run_context(await self._host.state(background), self._invocation.call)
        await self._host.fill_context(self._ctx, background, f"{self._invocation.call} {self._tool.name}")
        return self._ctx

    def _timed_out(self) -> m.Report:
        return m.Report(failure=failure("timeout", f"It did not finish within {self._invocation.timeout:g} seconds."))

    def _heartbeat(self) -> m.Heartbeat:
        progress = self._ctx.last_progress
        shown = progress and truncate(redact(sanitize_text(progress[:2000])), 300)
        return m.Heartbeat(call=self._invocation.call, deadline=self._deadline, progress=shown)
