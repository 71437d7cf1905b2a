"""The built-in actions that do not end the run."""

import contextlib
from typing import TypeVar

from pydantic import ValidationError
from temporalio import workflow

from surefoot.core import built_ins as b
from surefoot.core import messages as m
from surefoot.core.base import Json, explain_errors, truncate
from surefoot.core.entries import (
    Answered,
    Asked,
    Failure,
    Noted,
    Planned,
    Recalled,
    Returned,
    Slept,
    ToolResult,
    ToolsFound,
)
from surefoot.core.evidence import evidence_for, is_done
from surefoot.core.memo import summary_line
from surefoot.core.prompt.tool_selection import SEARCH_RESULTS, search
from surefoot.core.state import Call
from surefoot.workflows.guard.activities import STOPPED, Activities
from surefoot.workflows.guard.asks import Asks, compose, declined
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.refused import Refused
from surefoot.workflows.run.display import caption

A = TypeVar("A", bound=b.BuiltIn)


def parsed(action: type[A], call: Call) -> A:
    try:
        if not call.proposal.problem:
            return action.model_validate(call.arguments)
        problem = call.proposal.problem
    except ValidationError as error:
        problem = f"{explain_errors(error)}."
    raise _invalid(problem)


class Builtins:
    def __init__(self, journal: Journal, dispatch: Activities, asks: Asks) -> None:
        self._journal = journal
        self._state = journal.state
        self._dispatch = dispatch
        self._asks = asks

    async def perform(self, kind: type[b.BuiltIn], call: Call) -> None:
        if self._state.outcome:
            raise Refused(STOPPED)
        match action := parsed(kind, call):
            case b.AskUser():
                await self._ask(call, action.question)
            case b.TakeNote():
                self._journal.record(Noted(call=call.id, note=action))
                self._done(call, "Noted.")
            case b.UpdatePlan():
                self._plan(call, action)
            case b.SearchTools():
                cards = self._state.agent_spec.tools
                found = search(self._state, action.query)[:SEARCH_RESULTS]
                self._journal.record(ToolsFound(call=call.id, tools=found))
                self._done(call, {name: truncate(cards[name].description.partition("\n")[0], 200) for name in found})
            case b.Wait():
                await self._wait(call, action.days * 86400 + action.hours * 3600 + action.seconds)
            case b.ReadMore():
                result = await self._errand(m.READ_MORE, call)
                source = evidence_for(self._state, action.id)
                self._done(call, result.value, source.call.expires_at if source else None)
            case b.Recall():
                self._journal.record(Returned(call=call.id, result=await self._errand(m.RECALL, call), source="memory"))
            case b.Remember() if self._state.request.stubs is not None:
                result = ToolResult(value={"remembered": action.key})
                self._journal.record(Returned(call=call.id, result=result, source="stub"))
            case b.Remember():
                self._done(call, (await self._errand(m.REMEMBER, call)).value)
            case _:
                raise _invalid(f"{call.tool} must be the only call in its decision. Read the other results first.")

    async def _ask(self, call: Call, question: str) -> None:
        if refusal := self._state.declined.get(call.fingerprint):
            raise Refused(Failure(code="rejected", message=refusal.told))
        if (origin := self._state.origin) and question in origin.answers:
            ask = compose(self._state, "question", "call", question, call)
            self._journal.record(Asked(ask=ask.model_copy(update={"opened_at": workflow.time()})))
            given = Answered(ask=ask.id, verdict="answered", text=origin.answers[question], by=origin.run)
            answer = self._journal.record(given)
        else:
            answer = await self._asks.ask("question", "call", question, call)
        if answer.verdict != "answered":
            raise Refused(STOPPED if self._state.outcome else Failure(code="rejected", message=declined(answer)))
        self._journal.record(Returned(call=call.id, result=ToolResult(value=answer.text), source="person"))

    async def _wait(self, call: Call, seconds: float) -> None:
        state, began = self._state, workflow.time()
        longest = state.agent_spec.longest_wait or 0
        if not 0 < seconds <= longest or state.asleep_until:
            raise _invalid(f"Wait once in a decision, for more than 0 and at most {longest:g} seconds.")
        self._journal.record(Slept(call=call.id, until=began + seconds))
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: bool(state.inbox or state.outcome),
                timeout=seconds,
                timeout_summary=summary_line(caption(self._state, "call", call)),
            )
        self._done(
            call, {"waited_seconds": round(workflow.time() - began), "now": f"{workflow.now():%Y-%m-%dT%H:%M:%SZ}"}
        )

    def _plan(self, call: Call, plan: b.UpdatePlan) -> None:
        state = self._state
        tools = [*state.offered(), b.AskUser.name]
        for subtask in plan.subtasks:
            if subtask.verification.tool not in tools:
                raise _invalid(f"No tool {subtask.verification.tool!r} can verify a subtask. Use: {', '.join(tools)}.")
        self._journal.record(Planned(call=call.id, subtasks=plan.subtasks))
        self._done(call, {task.subtask.goal: "done" if is_done(state, task) else "open" for task in state.plan})

    async def _errand(self, name: str, call: Call) -> ToolResult:
        report = await self._dispatch.errand(name, f"{call.id}: {call.tool}", call.arguments, call.id)
        if report.failure:
            raise Refused(report.failure)
        if report.recalled:
            self._journal.record(Recalled(memories=report.recalled, call=call.id))
        return report.result

    def _done(self, call: Call, value: Json, expires_at: float | None = None) -> None:
        self._journal.record(
            Returned(call=call.id, result=ToolResult(value=value), source="engine", expires_at=expires_at)
        )


def _invalid(problem: str) -> Refused:
    return Refused(Failure(code="invalid_arguments", message=problem))
