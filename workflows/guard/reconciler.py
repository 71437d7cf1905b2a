"""Finding out what happened to a write or an undo whose outcome was lost: by its reconcile hook, else from a person."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from temporalio import workflow

from surefoot.core import messages as m
from surefoot.core.entries import (
    Action,
    Answered,
    Failure,
    NotApplied,
    ResultSource,
    Returned,
    ToolResult,
    Undone,
    errors_hint,
)
from surefoot.core.masking import describe_call
from surefoot.core.signals import AskResponse, Resolve
from surefoot.core.state import Call, State
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.asks import Asks
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched


@dataclass(frozen=True)
class NotHappened:
    failure: Failure
    by_person: bool


def resolution_prompt(state: State, action: Action, call: Call, finding: str = "") -> str:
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


class Reconciler:
    def __init__(self, journal: Journal, dispatch: Activities, asks: Asks) -> None:
        self._journal = journal
        self._state = journal.state
        self._dispatch = dispatch
        self._asks = asks

    async def settle(self, action: Action, call: Call) -> NotHappened | None:
        """None if it happened. "It did not" counts only once no attempt can still land. A cancel does not end this."""
        vet = (lambda response, answer: self._vet_result(call, response, answer)) if action == "do" else None
        # A run that was terminated is reopened with its ask already open.
        carried = next((ask for ask in self._state.asks.values() if ask.call == call.id), None)
        if carried and self._asks.has_response(carried):
            answer = await self._asks.wait(carried, vet=vet, cancel_on_stop=False)
        else:
            if carried:
                self._journal.record(Answered(ask=carried.id, verdict="withdrawn"))
            finding = await self._reconcile(action, call)
            if finding is None:
                return None
            if finding.code == "not_happened" and not call.still_running:
                return self._missed(action, call, "Its reconcile hook found that it did not happen.", by_person=False)
            prompt = resolution_prompt(self._state, action, call, finding.message)
            answer = await self._asks.ask("resolution", action, prompt, call, vet=vet, cancel_on_stop=False)
        if answer.verdict == "happened":
            self._happened(action, call, answer.result or ToolResult(absent=True), "person")
            return None
        hasty = min(answer.sent_at or answer.at, answer.at) < call.settles_at
        if hasty:
            await self.wait_out(call)
            # Nobody has looked since. In this run a repeat will need approval, but a freed key has no such guard.
            if call.claim and action == "do":
                return await self.settle(action, call)
            if await self._reconcile(action, call) is None:
                return None
        word = "A person found that it did not happen" + (", at a time when it could still land." if hasty else ".")
        return self._missed(action, call, word, by_person=True, resolved_before_settle=hasty)

    async def wait_out(self, call: Call) -> None:
        summary = f"Wait until no attempt at {call.id} can still land"
        await self._dispatch.pause(call.settles_at - workflow.time(), summary, cancel_on_stop=False)

    async def result_for(self, hook: Literal["verify", "undo"], call: Call) -> bool:
        """Whether the write has a result for this hook, after asking a person for it if it had none."""
        if call.result is None or call.result.absent:
            await self._ask_for_result(hook, call, "")
        return call.result is not None and not call.result.absent

    async def replace_result(self, hook: Literal["verify", "undo"], call: Call, why: Failure) -> bool:
        """Ask a person for a result that the run holds only in part. True if they gave it."""
        if not patched("ask-for-whole-result", call.id):
            return False
        return (await self._ask_for_result(hook, call, f"{why.message} ")).result is not None

    async def _ask_for_result(self, hook: Literal["verify", "undo"], call: Call, why: str) -> Answered:
        prompt = (
            f"{describe_call(self._state, call, 600)} happened, but its {hook} hook needs its result. {why}"
            f"Resolve it as happened with that result, or with none to go on without the {hook}."
        )
        return await self._asks.ask(
            "resolution",
            "result",
            prompt,
            call,
            vet=lambda response, answer: self._vet_result(call, response, answer),
            cancel_on_stop=hook == "verify",
        )

    async def _reconcile(self, action: Action, call: Call) -> Failure | None:
        """None once the hook has shown that it happened, or else what the hook found."""
        part: m.Part = "reconcile" if action == "do" else "undo_reconcile"
        while part in self._state.agent_spec.tools[call.tool].hooks:
            early = workflow.time() < call.settles_at
            report = await self._dispatch.consult(part, call, cancel_on_stop=False)
            if report.failure and report.failure.code == "not_happened":
                if not early:
                    return report.failure
                await self.wait_out(call)
                continue
            if action == "do":
                report = await self._dispatch.validated(call, report)
            if report.failure:
                return Failure(code="unsure", message=f"Its reconcile hook cannot tell: {report.failure.message}")
            self._happened(action, call, report.result, "reconcile")
            return None
        return Failure(code="unsure", message="")

    async def _vet_result(self, call: Call, response: AskResponse, answer: Answered) -> Answered | str:
        assert isinstance(response, Resolve)
        result = ToolResult(value=response.result)
        report = await self._dispatch.validate(
            m.VALIDATE_RESULT, m.ValidationRequest(result=result, tool=call.tool), call.id
        )
        if report.failure:
            return f"That is not a result of {call.tool}, and the ask is still open. {report.failure.message}"
        return answer.model_copy(update={"result": result})

    def _happened(self, action: Action, call: Call, result: ToolResult, source: ResultSource) -> None:
        if action == "do":
            self._journal.record(Returned(call=call.id, result=result, source=source))
        else:
            self._journal.record(Undone(call=call.id, source=source))

    def _missed(
        self, action: Action, call: Call, finding: str, *, by_person: bool, resolved_before_settle: bool = False
    ) -> NotHappened:
        failure = Failure(
            code="not_happened", message=f"{call.unknown_cause.message if call.unknown_cause else ''} {finding}".strip()
        )
        self._journal.record(
            NotApplied(call=call.id, action=action, failure=failure, resolved_before_settle=resolved_before_settle)
        )
        return NotHappened(failure, by_person)
