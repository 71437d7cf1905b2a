"""The built-in actions that do not end the run."""

import contextlib
from typing import TypeVar

from pydantic import ValidationError
from temporalio import workflow

from surefoot.core import built_ins as b
from surefoot.core import messages as m
from surefoot.core.base import Json, explain_errors, truncate
from surefoot.core.calls import Failure, ToolResult
from surefoot.core.entries import Answered, Noted, Planned, Returned, Slept, ToolsFound
from surefoot.core.evidence import evidence_for, is_done
from surefoot.core.memo import summary_line
from surefoot.core.prompt.tool_selection import SEARCH_RESULTS, search
from surefoot.core.state import Call
from surefoot.workflows.guard.asks import describe_rejection
from surefoot.workflows.guard.invocations import call_summary
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.refused import STOPPED, Refused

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
    """The guard passes these calls here, through its `BuiltinActions` protocol."""

    def __init__(self, guard: GuardParts) -> None:
        self._journal = guard.journal
        self._state = guard.journal.state
        self._activities = guard.activities
        self._asks = guard.asks

    def handles(self, call: Call) -> bool:
        return call.tool in b.built_ins(self._state.agent_spec)

    def asks_a_person(self, call: Call) -> bool:
        return call.tool == b.AskUser.name

    async def perform(self, call: Call) -> None:
        if self._state.outcome:
            raise Refused(STOPPED)
        match action := parsed(b.built_ins(self._state.agent_spec)[call.tool], call):
            case b.AskUser():
                await self._ask(call, action.question)
            case b.TakeNote():
                self._journal.record(Noted(call=call.id, note=action))
                self._done(call, "Noted.")
            case b.UpdatePlan():
                self._plan(call, action)
            case b.SearchTools():
                tools = self._state.agent_spec.tools
                found = search(self._state, action.query)[:SEARCH_RESULTS]
                self._journal.record(ToolsFound(call=call.id, tools=found))
                self._done(call, {name: truncate(tools[name].description.partition("\n")[0], 200) for name in found})
            case b.Wait():
                await self._wait(call, action.days * 86400 + action.hours * 3600 + action.seconds)
            case b.ReadMore():
                result = await self._run_activity(m.READ_MORE, call)
                source = evidence_for(self._state, action.id)
                self._done(call, result.value, source.call.expires_at if source else None)
            case b.Recall():
                self._journal.record(
                    Returned(call=call.id, result=await self._run_activity(m.RECALL, call), source="memory")
                )
            case b.Remember():
                await self._remember(call, action)
            case b.Withdraw():
                raise _invalid("No call waits now, so there is nothing to withdraw.")
            case _:
                raise _invalid(f"{call.tool} must be the only call in its decision. Read the other results first.")

    async def _ask(self, call: Call, question: str) -> None:
        if refusal := self._state.declined.get(call.fingerprint):
            raise Refused(Failure(code="rejected", message=refusal.told))
        answer = await self._get_answer(call, question)
        if answer.verdict != "answered":
            raise Refused(
                STOPPED if self._state.outcome else Failure(code="rejected", message=describe_rejection(answer))
            )
        result = ToolResult(value=answer.text, files=answer.files)
        self._journal.record(Returned(call=call.id, result=result, source="person"))

    async def _get_answer(self, call: Call, question: str) -> Answered:
        in_chat = bool(self._state.chat_keys) and patched("questions-in-chat", call.id)
        return await self._asks.ask("question", "call", question, call, details={"in_chat": in_chat})

    async def _remember(self, call: Call, action: b.Remember) -> None:
        self._done(call, (await self._run_activity(m.REMEMBER, call)).value)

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
                timeout_summary=summary_line(call_summary(self._state, "call", call)),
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

    async def _run_activity(self, name: str, call: Call) -> ToolResult:
        report = await self._activities.run_on_state(name, f"{call.id}: {call.tool}", call.arguments, call.id)
        if report.failure:
            raise Refused(report.failure)
        self._activities.record_memories(call, report)
        return report.result

    def _done(self, call: Call, value: Json, expires_at: float | None = None) -> None:
        self._journal.record(
            Returned(call=call.id, result=ToolResult(value=value), source="engine", expires_at=expires_at)
        )


def _invalid(problem: str) -> Refused:
    return Refused(Failure(code="invalid_arguments", message=problem))
