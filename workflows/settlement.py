"""Finding out what happened to a write or an undo whose outcome was lost: by its reconcile hook, else from a person."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from temporalio import workflow

from surefoot.contracts import messages as m
from surefoot.contracts.entries import Action, Answered, Failure, Missed, Result, Returned, Source, Undone, errors_hint
from surefoot.contracts.masking import shown
from surefoot.contracts.signals import Resolve, Response
from surefoot.contracts.state import Call, State
from surefoot.workflows.asks import Asks
from surefoot.workflows.dispatch import Dispatch
from surefoot.workflows.journal import Journal
from surefoot.workflows.patches import patched


@dataclass(frozen=True)
class NotHappened:
    failure: Failure
    by_person: bool


def question(state: State, action: Action, call: Call, finding: str = "") -> str:
    what = shown(state, call, 600)
    parts = [f"Did {what} happen?" if action == "do" else f"Did the undo of {what} happen?"]
    parts += [call.doubt.message if call.doubt else "", finding, f"Its idempotency key is {state.key(call, action)}."]
    if call.doubt and call.doubt.exception:
        parts.append(errors_hint(call.doubt.exception))
    if call.alive:
        parts.append("Its function was still running: stop that worker before you say that it did not happen.")
    else:
        until = datetime.fromtimestamp(call.settles_at, UTC)
        parts.append(f"It could land as late as {until:%Y-%m-%d %H:%M:%S} UTC.")
    return " ".join(filter(None, parts))


class Settlement:
    def __init__(self, journal: Journal, dispatch: Dispatch, asks: Asks) -> None:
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
            answer = await self._asks.wait(carried, vet=vet, yields=False)
        else:
            if carried:
                self._journal.record(Answered(ask=carried.id, verdict="withdrawn"))
            finding = await self._reconcile(action, call)
            if finding is None:
                return None
            if finding.code == "not_happened" and not call.alive:
                return self._missed(action, call, "Its reconcile hook found that it did not happen.", by_person=False)
            prompt = question(self._state, action, call, finding.message)
            answer = await self._asks.ask("resolution", action, prompt, call, vet=vet, yields=False)
        if answer.verdict == "happened":
            self._happened(action, call, answer.result or Result(absent=True), "person")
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
        return self._missed(action, call, word, by_person=True, hasty=hasty)

    async def wait_out(self, call: Call) -> None:
        summary = f"Wait until no attempt at {call.id} can still land"
        await self._dispatch.pause(call.settles_at - workflow.time(), summary, yields=False)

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
            f"{shown(self._state, call, 600)} happened, but its {hook} hook needs its result. {why}"
            f"Resolve it as happened with that result, or with none to go on without the {hook}."
        )
        return await self._asks.ask(
            "resolution",
            "result",
            prompt,
            call,
            vet=lambda response, answer: self._vet_result(call, response, answer),
            yields=hook == "verify",
        )

    async def _reconcile(self, action: Action, call: Call) -> Failure | None:
        """None once the hook has shown that it happened, or else what the hook found."""
        part: m.Part = "reconcile" if action == "do" else "undo_reconcile"
        while part in self._state.contract.cards[call.tool].hooks:
            early = workflow.time() < call.settles_at
            report = await self._dispatch.consult(part, call, yields=False)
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

    async def _vet_result(self, call: Call, response: Response, answer: Answered) -> Answered | str:
        assert isinstance(response, Resolve)
        result = Result(value=response.result)
        report = await self._dispatch.validate(m.VALIDATE_RESULT, m.Specimen(result=result, tool=call.tool), call.id)
        if report.failure:
            return f"That is not a result of {call.tool}, and the ask is still open. {report.failure.message}"
        return answer.model_copy(update={"result": result})

    def _happened(self, action: Action, call: Call, result: Result, source: Source) -> None:
        if action == "do":
            self._journal.record(Returned(call=call.id, result=result, source=source))
        else:
            self._journal.record(Undone(call=call.id, source=source))

    def _missed(self, action: Action, call: Call, finding: str, *, by_person: bool, hasty: bool = False) -> NotHappened:
        failure = Failure(code="not_happened", message=f"{call.doubt.message if call.doubt else ''} {finding}".strip())
        self._journal.record(Missed(call=call.id, action=action, failure=failure, hasty=hasty))
        return NotHappened(failure, by_person)
