"""Getting a decision from the model, and judging the decisions that would end the run."""

from temporalio import workflow

from surefoot.contracts import messages as m
from surefoot.contracts.base import Json, clip, signature
from surefoot.contracts.effects import unverified
from surefoot.contracts.entries import Corrected, Decided, Decision, Failed, Failure, Outcome, Result, Validated
from surefoot.contracts.model import FINAL_ANSWER, GIVE_UP
from surefoot.contracts.state import Call, Step
from surefoot.workflows.asks import Asks, declined
from surefoot.workflows.dispatch import Dispatch
from surefoot.workflows.intake import Intake
from surefoot.workflows.journal import Journal


class Decisions:
    def __init__(self, journal: Journal, dispatch: Dispatch, asks: Asks, intake: Intake) -> None:
        self._journal = journal
        self._state = journal.state
        self._dispatch = dispatch
        self._asks = asks
        self._intake = intake
        self._sent = 0

    async def next(self) -> Step | None:
        """The next step, or None if the run concluded instead."""
        while not self._state.outcome:
            contract, began = self._state.contract, workflow.time()
            tail, self._sent = self._journal.tail(self._sent), len(self._journal.entries)
            summary = f"Step {self._state.spent.steps + 1}: decide with {contract.model}"
            decision = await self._dispatch.run(m.DECIDE, tail, Decision, contract.deciding, summary)
            if isinstance(decision, Decision):
                self._journal.record(Decided(decision=decision, seconds=workflow.time() - began))
                return self._state.steps[-1]
            await self._recover(decision)
        return None

    def ends_the_run(self, step: Step) -> bool:
        calls = step.decision.calls
        return not calls or (len(calls) == 1 and calls[0].tool in (FINAL_ANSWER, GIVE_UP))

    async def finish(self, step: Step) -> None:
        """Conclude the run with this step's answer, or tell the model why that is no answer."""
        decision = step.decision
        call = self._state.calls[step.calls[0]] if step.calls else None
        if problem := call.proposal.problem if call else decision.problem:
            self._correct(call, problem)
        elif call and call.tool == GIVE_UP:
            self._journal.stop("gave_up", clip(str(call.arguments.get("reason") or "No reason was given."), 4000))
        elif call and "answer" not in call.arguments:
            self._correct(call, 'Put the answer in the argument "answer".')
        else:
            await self._answer(call, call.arguments["answer"] if call else decision.text)

    async def _answer(self, call: Call | None, answer: Json) -> None:
        if self._state.contract.output is not None:
            report = await self._dispatch.validate(m.VALIDATE_ANSWER, m.Specimen(result=Result(value=answer)), "answer")
            problem = report.failure.message if report.failure else None
            self._journal.record(Validated(what="answer", problem=problem, seconds=report.seconds))
            if problem:
                self._correct(call, f"That answer was not accepted. {problem} Give it by calling {FINAL_ANSWER}.")
                return
            answer = report.result.value
        for write in unverified(self._state):
            fault = f"{signature(write.tool, write.arguments, 600)} was made, but failed its verification: {write.note}"
            prompt = f"{fault} Approve to accept it as it is, or reject to stop the run."
            verdict = await self._asks.ask("approval", "unverified", prompt, write)
            if verdict.verdict != "approved":
                self._journal.stop("verification_failed", f"{fault} {declined(verdict)}")
                return
        self._journal.conclude(Outcome(status="ok", answer=answer))

    def _correct(self, call: Call | None, problem: str) -> None:
        if call:
            self._journal.record(Failed(call=call.id, failure=Failure(code="invalid_answer", message=problem)))
        else:
            self._journal.record(Corrected(text=problem))

    async def _recover(self, failure: Failure) -> None:
        if failure.code == "blocked":
            prompt = f"The model cannot be used: {failure.message} Approve to try again, or reject to stop the run."
            answer = await self._asks.ask("blocked", "model", prompt)
            if answer.verdict == "approved":
                # The remedy may have been to start the worker with another model.
                await self._intake.refresh()
            else:
                self._journal.stop("blocked", f"The model cannot be used: {failure.message} {declined(answer)}")
        elif failure.code == "overflow":
            self._journal.stop("context_overflow", failure.message)
        elif failure.code == "fatal":
            self._journal.fail("model_error", failure.message)
        else:
            attempts = self._state.contract.deciding.attempts
            self._journal.fail("model_unavailable", f"No decision after {attempts} attempts. {failure.message}")
