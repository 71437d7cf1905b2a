"""The scripted person, who answers one run's asks."""

from collections import Counter
from typing import Any

from surefoot.client.client import Client
from surefoot.client.views import Ask, Receipt
from surefoot.evals.fault_injector import FaultInjector
from surefoot.evals.suite import ANSWER_KEYS, Approval, Earlier

_BY = "eval"


class Unanswered(Exception):
    """The case has no answer that moves the run on."""


class ScriptedPerson:
    def __init__(self, client: Client, script: Earlier, injector: FaultInjector) -> None:
        self._client = client
        self._script = script
        self._injector = injector
        self._used: Counter[tuple[str, str | None]] = Counter()
        self._refusals: dict[str, str] = {}
        self.answered = 0

    async def respond(self, ask: Ask) -> None:
        receipt = await (self._answer_for_fault(ask) or self._answer_from_script(ask))
        if receipt.status != "ignored":
            self.answered += 1
        elif ask.id in self._refusals and self._refusals[ask.id] == receipt.reason:
            raise Unanswered(f"The scripted answer to this {ask.kind} was not taken. {receipt.reason}")
        else:
            self._refusals[ask.id] = receipt.reason
            for call in _calls_of(ask):
                self._injector.verdicts.pop((ask.run, call), None)

    def _answer_for_fault(self, ask: Ask) -> Any:
        """Answer an ask that an injected fault caused, since the script did not expect it. None for any other ask."""
        attempts = [each for each in self._injector.attempts if (each.run, each.call) == (ask.run, ask.call)]
        fault = attempts[-1].fault if attempts else None
        if any(self._injector.rejects(ask.run, tool) for tool in _calls_of(ask).values()):
            return self._decide(ask, Approval(reject="Not this time. (An injected fault.)"))
        if fault and ask.kind == "blocked" and not self._script.blocked:
            return self._decide(ask, "reject" if fault.times == "always" else "approve")
        if fault and ask.kind == "resolution" and ask.subject != "undo" and not self._script.resolutions:
            made = next((each for each in attempts if each.returned), None)
            return self._client.resolve(ask.run, ask, happened=bool(made), result=made and made.result, by=_BY)
        return None

    async def _answer_from_script(self, ask: Ask) -> Receipt:
        line = self._next(ask)
        if ask.kind == "question":
            return await self._client.answer(ask.run, ask, line, by=_BY)
        if ask.kind == "resolution":
            return await self._client.resolve(ask.run, ask, happened=line == "happened", by=_BY)
        return await self._decide(ask, line)

    async def _decide(self, ask: Ask, verdict: str | Approval) -> Receipt:
        edit, reason = (None, None) if isinstance(verdict, str) else (verdict.edit, verdict.reject)
        approves = verdict == "approve" or edit is not None
        # Record the verdict before sending it, because the write can start before the receipt returns.
        self._injector.verdicts |= {(ask.run, call): approves for call in _calls_of(ask)}
        if approves:
            return await self._approve(ask, edit)
        return await self._client.reject(ask.run, ask, reason=reason, by=_BY)

    async def _approve(self, ask: Ask, edit: dict[str, Any] | None) -> Receipt:
        """One scripted approval stands for everyone that the ask needs. An edit goes to each call that it fits."""
        edits = {each.call: edit for each in ask.calls if edit and edit.keys() <= each.arguments.keys()}
        # A sender who holds no stated role may fill a place in every call, so the largest call gives the count.
        people = max((len(each.approvers) for each in ask.calls), default=len(ask.approvers))
        for number in range(len(ask.approved_by), 1 if edit else max(people, len(ask.approved_by) + 1)) or [0]:
            by = f"{_BY} {number + 1}" if number else _BY
            by += " (second)" * (by in ask.not_by)
            receipt = await self._client.approve(ask.run, ask, arguments=None if edits else edit, edits=edits, by=by)
        return receipt

    def _next(self, ask: Ask) -> Any:
        key, tool = ANSWER_KEYS[ask.kind], None
        script = getattr(self._script, key)
        if isinstance(script, dict):
            # An ask for several calls takes the answer of the first tool that the case names.
            tool = next((each.tool for each in ask.calls if each.tool in script), ask.tool)
            script = script.get(tool, [])
        if not isinstance(script, list):
            return script
        if (used := self._used[key, tool]) >= len(script):
            refusal = f" The last answer was not taken: {self._refusals[ask.id]}" if ask.id in self._refusals else ""
            raise Unanswered(f"The run asked, and the case has no answer left in `{key}`: {ask.prompt}{refusal}")
        self._used[key, tool] += 1
        return script[used]


def _calls_of(ask: Ask) -> dict[str, str]:
    """The tool of each call that the ask is to approve, by the call's id."""
    if (ask.kind, ask.subject) == ("approval", "call"):
        return {ask.call or "": ask.tool or ""}
    return {each.call: each.tool for each in ask.calls}
