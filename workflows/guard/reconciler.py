"""Finds out whether a write or an undo with an unknown outcome happened: from its hook, or else from a person."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from temporalio import workflow

from surefoot.core import messages as m
from surefoot.core.calls import Action, Failure, ResultSource, ToolResult, errors_hint
from surefoot.core.entries import Answered, NotApplied, Returned, Undone
from surefoot.core.masking import describe_call
from surefoot.core.signals import AskResponse, Resolve
from surefoot.core.state import Call, GuardState
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.asks import Asks
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched


@dataclass(frozen=True)
class NotMade:
    failure: Failure
    by_person: bool


def resolution_prompt(state: GuardState, action: Action, call: Call, finding: str = "") -> str:
    what = describe_call(state, call, 600)
    parts = [f"Did {what} happen?" if action == "do" else f"Did the undo of {what} happen?"]
    parts += [
        call.unknown_cause.message if call.unknown_cause else "",
        finding,
        f"Its idempotency key is {state.key(call, action)}.",
    ]
    if call.unknown_cause and call.unknown_cause.exception:
        parts.append(errors_hint(call.unknown_cause.exception))
    if call.still_running:
        parts.append("Its function was still running: stop that worker before you say that it did not happen.")
    else:
        until = datetime.fromtimestamp(call.settles_at, UTC)
        parts.append(f"It could land as late as {until:%Y-%m-%d %H:%M:%S} UTC.")
    return " ".join(filter(None, parts))


@dataclass
class Reconciler:
    journal: Journal
    state: GuardState
    activities: Activities
    asks: Asks

    async def settle(self, action: Action, call: Call, *, keep_open_ask: bool = False) -> NotMade | None:
        """Returns None if it happened. A finding that it did not happen counts only after the settling time."""
        validate = (lambda response, answer: self._validate_result(call, response, answer)) if action == "do" else None
        # A run that was terminated is reopened with its ask already open.
        open_ask = self.state.ask_about(call)
        if open_ask and (keep_open_ask or self.asks.has_response(open_ask)):
            answer = await self.asks.wait(open_ask, validate=validate, cancel_on_stop=False)
        else:
            if open_ask:
                self.journal.record(Answered(ask=open_ask.id, verdict="withdrawn"))
            finding = await self._reconcile(action, call)
            if finding is None:
                return None
            if finding.code == "not_happened" and not call.still_running:
                return self._record_not_made(
                    action, call, "Its reconcile hook found that it did not happen.", by_person=False
                )
            prompt = resolution_prompt(self.state, action, call, finding.message)
            answer = await self.asks.ask("resolution", action, prompt, call, validate=validate, cancel_on_stop=False)
        if answer.verdict == "happened":
            self._record_made(action, call, answer.result or ToolResult(absent=True), "person")
            return None
        too_early = min(answer.sent_at or answer.at, answer.at) < call.settles_at
        if too_early:
            await self.wait_until_settled(call)
            # The request may have landed since. In this run a repeat will need approval, but another run that
            # gets the `once` key would not know. So for such a write, find out again.
            if call.claim and action == "do":
                return await self.settle(action, call)
            if await self._reconcile(action, call) is None:
                return None
        message = "A person found that it did not happen" + (
            ", at a time when it could still land." if too_early else "."
        )
        return self._record_not_made(action, call, message, by_person=True, resolved_before_settle=too_early)

    async def wait_until_settled(self, call: Call) -> None:
        summary = f"Wait until no attempt at {call.id} can still land"
        await self.activities.sleep(call.settles_at - workflow.time(), summary, cancel_on_stop=False)

    async def ensure_result(self, hook: Literal["verify", "undo"], call: Call) -> bool:
        """Ask a person for the write's result if there is none. Returns whether there is a result now."""
        if call.result is None or call.result.absent:
            await self._ask_for_result(hook, call, "")
        return call.result is not None and not call.result.absent

    async def replace_result(self, hook: Literal["verify", "undo"], call: Call, why: Failure) -> bool:
        """Ask a person for a result that the run holds only in part. Returns True if the person gave it."""
        if not patched("ask-for-whole-result", call.id):
            return False
        return (await self._ask_for_result(hook, call, f"{why.message} ")).result is not None

    async def _ask_for_result(self, hook: Literal["verify", "undo"], call: Call, why: str) -> Answered:
        prompt = (
            f"{describe_call(self.state, call, 600)} happened, but its {hook} hook needs its result. {why}"
            f"Resolve it as happened with that result, or with none to go on without the {hook}."
        )
        return await self.asks.ask(
            "resolution",
            "result",
            prompt,
            call,
            validate=lambda response, answer: self._validate_result(call, response, answer),
            cancel_on_stop=hook == "verify",
        )

    async def _reconcile(self, action: Action, call: Call) -> Failure | None:
        """Returns None if the hook shows that it happened, or else what the hook found."""
        part: m.Part = "reconcile" if action == "do" else "undo_reconcile"
        while part in self.state.definition(call).hooks:
            early = workflow.time() < call.settles_at
            report = await self.activities.run_read_only(part, call, cancel_on_stop=False)
            if report.failure and report.failure.code == "not_happened":
                if not early:
                    return report.failure
                await self.wait_until_settled(call)
                continue
            if action == "do":
                report = await self.activities.validate_result(call, report)
            if report.failure:
                return Failure(code="unsure", message=f"Its reconcile hook cannot tell: {report.failure.message}")
            self._record_made(action, call, report.result, "reconcile")
            return None
        return Failure(code="unsure", message="")

    async def _validate_result(self, call: Call, response: AskResponse, answer: Answered) -> Answered | str:
        assert isinstance(response, Resolve)
        result = ToolResult(value=response.result)
        report = await self.activities.validate(
            m.VALIDATE_RESULT, m.ValidationRequest(result=result, tool=call.tool), call.id
        )
        if report.failure:
            return f"That is not a result of {call.tool}, and the ask is still open. {report.failure.message}"
        return answer.model_copy(update={"result": result})

    def _record_made(self, action: Action, call: Call, result: ToolResult, source: ResultSource) -> None:
        if action == "do":
            self.journal.record(Returned(call=call.id, result=result, source=source))
        else:
            self.journal.record(Undone(call=call.id, source=source))

    def _record_not_made(
        self, action: Action, call: Call, finding: str, *, by_person: bool, resolved_before_settle: bool = False
    ) -> NotMade:
        cause = call.unknown_cause
        failure = Failure(code="not_happened", message=f"{cause.message if cause else ''} {finding}".strip())
        self.journal.record(
            NotApplied(call=call.id, action=action, failure=failure, resolved_before_settle=resolved_before_settle)
        )
        # The hook has confirmed what the HTTP status said, so that status decides whether to retry.
        return NotMade(cause if cause and cause.inferred and not by_person else failure, by_person)
