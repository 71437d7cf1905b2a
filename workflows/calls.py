"""One decision's calls. Their asks open together, their reads run side by side, and their writes go in order."""

import asyncio

from temporalio import workflow

from surefoot.contracts.entries import Attempted, Failed, Failure, FellBack, Result, Returned
from surefoot.contracts.model import ASK_USER, BUILT_INS
from surefoot.contracts.state import Call, Step
from surefoot.workflows import gate
from surefoot.workflows.asks import Asks, declined
from surefoot.workflows.clearance import Clearance, Refused
from surefoot.workflows.dispatch import STOPPED, Dispatch
from surefoot.workflows.effects import Effects
from surefoot.workflows.intake import Intake
from surefoot.workflows.journal import Journal


class Calls:
    def __init__(
        self, journal: Journal, dispatch: Dispatch, asks: Asks, intake: Intake, clearance: Clearance, effects: Effects
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._dispatch = dispatch
        self._asks = asks
        self._intake = intake
        self._clearance = clearance
        self._effects = effects
        self._unscreened: set[str] = set()
        self._unfinished: list[Call] = []

    async def perform(self, step: Step) -> None:
        self._unfinished = [self._state.calls[call] for call in step.calls]
        self._unscreened = set(step.calls)
        await asyncio.gather(*(self._see_through(call) for call in self._unfinished))

    async def _see_through(self, first: Call) -> None:
        call: Call | None = first
        while call:
            try:
                await (self._built_in(call) if call.tool in BUILT_INS else self._use(call, first))
                break
            except Refused as refused:
                if refused.failure.code != "changed" or not await self._intake.refresh(call):
                    self._journal.record(Failed(call=call.id, failure=refused.failure))
                    call = self._fall_back(call, refused.failure)
        self._unscreened.discard(first.id)
        self._unfinished = [other for other in self._unfinished if other is not first]

    async def _use(self, call: Call, first: Call) -> None:
        need = await self._clearance.screen(call)
        checked_at = workflow.time()
        self._unscreened.discard(first.id)
        if need:
            await workflow.wait_condition(lambda: not self._unscreened)
            await self._clearance.approve(call, need)
        if call.writes:
            await workflow.wait_condition(lambda: self._next_write() is first)
            await self._effects.perform(call, waited=need is not None or workflow.time() > checked_at)
            return
        if need:
            await self._clearance.check(call)
        await self._read(call)

    def _next_write(self) -> Call | None:
        """The first call that is, or may yet turn out to be, a write."""
        return next((call for call in self._unfinished if call.writes or call.id in self._unscreened), None)

    async def _read(self, call: Call) -> None:
        if (earlier := gate.cached(self._state, call, workflow.time())) and earlier.result:
            self._journal.record(Returned(call=call.id, result=earlier.result, source="cache"))
            return
        while not self._state.outcome:
            self._journal.record(Attempted(call=call.id))
            report = await self._dispatch.validated(call, await self._dispatch.consult("call", call))
            if report.failure is None:
                self._journal.record(Returned(call=call.id, result=report.result, seconds=report.seconds))
                return
            if not await self._clearance.unblocked(call, report.failure):
                raise Refused(report.failure)
            await self._clearance.check(call)
        raise Refused(STOPPED)

    def _fall_back(self, call: Call, failure: Failure) -> Call | None:
        cards = self._state.contract.cards
        name = cards[call.tool].fallback if call.started_at is not None and failure.systemic else None
        if name is None or self._state.outcome:
            return None
        wanted = cards[name].parameters.get("properties", {})
        arguments = {field: value for field, value in call.arguments.items() if field in wanted}
        reason = f"Fallback for {call.id}, {call.tool}, which failed."
        proposal = call.proposal.model_copy(
            update={"id": f"{call.id}f", "tool": name, "arguments": arguments, "reason": reason}
        )
        self._journal.record(FellBack(call=call.id, to=proposal))
        return self._state.calls[proposal.id]

    async def _built_in(self, call: Call) -> None:
        """A question for the user. The built-ins that end a run come here only when they were not alone."""
        self._unscreened.discard(call.id)
        question = call.arguments.get("question")
        problem = call.proposal.problem
        if call.tool != ASK_USER:
            problem = f"{call.tool} must be the only call in its decision. Read the other results first."
        elif not problem and not (isinstance(question, str) and question.strip()):
            problem = "question: give the question, as a string."
        if problem:
            raise Refused(Failure(code="invalid_arguments", message=problem))
        if told := self._state.declined.get(call.fingerprint):
            raise Refused(Failure(code="rejected", message=told))
        await workflow.wait_condition(lambda: not self._unscreened)
        answer = await self._asks.ask("question", "call", str(question), call)
        if answer.verdict != "answered":
            raise Refused(STOPPED if self._state.outcome else Failure(code="rejected", message=declined(answer)))
        self._journal.record(Returned(call=call.id, result=Result(value=answer.text), source="person"))
