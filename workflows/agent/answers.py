"""Judges a decision that would end the run: an answer, or giving up."""

from surefoot.core import messages as m
from surefoot.core.base import truncate
from surefoot.core.built_ins import FinalAnswer, GiveUp
from surefoot.core.calls import Failure, ToolResult
from surefoot.core.effects import unverified
from surefoot.core.entries import Corrected, Failed, Returned, Validated
from surefoot.core.masking import describe_call
from surefoot.core.run_outcomes import RunOutcome
from surefoot.core.state import Call, StepState
from surefoot.workflows.agent import rules
from surefoot.workflows.agent.built_ins import parsed
from surefoot.workflows.guard.asks import describe_rejection
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.refused import Refused

MAX_REFUSED_ANSWERS = 3


def ends_the_run(step: StepState) -> bool:
    calls = step.decision.calls
    return not calls or (len(calls) == 1 and calls[0].tool in (FinalAnswer.name, GiveUp.name))


class Answers:
    def __init__(self, guard: GuardParts) -> None:
        self._journal = guard.journal
        self._state = guard.journal.state
        self._activities = guard.activities
        self._asks = guard.asks

    async def finish(self, step: StepState) -> None:
        """Conclude the run with this step's answer, or tell the model why the answer is refused."""
        call = self._state.calls[step.calls[0]] if step.calls else None
        try:
            if call is None and step.decision.problem:
                self._correct(call, step.decision.problem)
            elif call and call.tool == GiveUp.name:
                self._conclude(call, _given_up(parsed(GiveUp, call)))
            else:
                await self._answer(call, parsed(FinalAnswer, call) if call else FinalAnswer(answer=step.decision.text))
        except Refused as refused:
            self._correct(call, refused.failure.message)

    async def _answer(self, call: Call | None, final: FinalAnswer) -> None:
        state = self._state
        if call:
            final = final.model_copy(update={"evidence": [*final.evidence, *call.proposal.evidence]})
        report = await self._validate(final)
        if state.outcome:
            return
        problem = report.failure.message if report.failure else None
        self._journal.record(Validated(what="answer", problem=problem, seconds=report.seconds))
        if problem:
            self._correct(call, f"That answer was not accepted. {problem}")
            if state.refused_answers >= MAX_REFUSED_ANSWERS:
                self._journal.stop("insufficient_evidence", problem)
            return
        for write in unverified(state):
            fault = f"{describe_call(self._state, write, 600)} was made, but failed its verification: {write.note}"
            prompt = f"{fault} Approve to accept it as it is, or reject to stop the run."
            verdict = await self._asks.ask("approval", "unverified", prompt, write)
            if verdict.verdict != "approved":
                self._journal.stop("verification_failed", f"{fault} {describe_rejection(verdict)}")
                return
        self._conclude(call, RunOutcome(status="ok", answer=report.result.value))

    async def _validate(self, final: FinalAnswer) -> m.Report:
        agent_spec, report = self._state.agent_spec, m.Report(result=ToolResult(value=final.answer))
        if problem := rules.reason_not_to_answer(self._state, final.evidence):
            return m.Report(failure=Failure(code="invalid_answer", message=problem))
        if agent_spec.output is not None:
            report = await self._activities.validate(
                m.VALIDATE_ANSWER, m.ValidationRequest(result=report.result), "answer"
            )
        if report.failure is None and (agent_spec.evidence or agent_spec.validators):
            arguments = final.model_dump() | {"answer": report.result.value}
            checked = await self._activities.run_on_state(m.CHECK_ANSWER, "Check the answer", arguments)
            return checked.model_copy(update={"result": report.result})
        return report

    def _conclude(self, call: Call | None, outcome: RunOutcome) -> None:
        if call:
            self._journal.record(Returned(call=call.id, result=ToolResult(value="The user was told."), source="engine"))
        self._journal.conclude(outcome)

    def _correct(self, call: Call | None, problem: str) -> None:
        if call:
            self._journal.record(Failed(call=call.id, failure=Failure(code="invalid_answer", message=problem)))
        else:
            self._journal.record(Corrected(text=problem))


def _given_up(why: GiveUp) -> RunOutcome:
    missing = f" Missing: {'; '.join(why.missing)}." if why.missing else ""
    detail = truncate(f"{why.reason or 'No reason was given.'}{missing}", 4000)
    return RunOutcome(status="stopped", reason="insufficient_evidence" if missing else "gave_up", detail=detail)
