"""The loop, and the end of a run."""

import asyncio
import contextlib

from temporalio import workflow

from surefoot.contracts.entries import Action, Closed, Concluded, Outcome, RollbackAsked
from surefoot.contracts.signals import Approve, Cancel, Response, Rollback, Signal, objection
from surefoot.workflows import gate, rollback
from surefoot.workflows.asks import Asks
from surefoot.workflows.calls import Calls
from surefoot.workflows.claims import Claims
from surefoot.workflows.clearance import Clearance
from surefoot.workflows.decisions import Decisions
from surefoot.workflows.dispatch import Dispatch
from surefoot.workflows.effects import Effects
from surefoot.workflows.intake import Intake
from surefoot.workflows.journal import Journal
from surefoot.workflows.settlement import Settlement


class Engine:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._state = journal.state
        dispatch = Dispatch(journal)
        self._asks = asks = Asks(journal)
        self._intake = intake = Intake(journal, dispatch)
        self._claims = claims = Claims(journal, dispatch)
        self._settlement = settlement = Settlement(journal, dispatch, asks)
        clearance = Clearance(journal, dispatch, asks, intake)
        effects = Effects(journal, dispatch, clearance, settlement, claims)
        self._decisions = Decisions(journal, dispatch, asks, intake)
        self._calls = Calls(journal, dispatch, asks, intake, clearance, effects)
        self._rollback = rollback.Rollback(journal, asks, effects, settlement, claims)

    async def run(self) -> None:
        if self._state.outcome is None:
            await self._intake.accept()
            await asyncio.gather(self._loop(), self._keep_time())
            await self._rollback.by_policy()
        else:
            await self._settle_leftovers()
        while self._state.rollbacks:
            await self._rollback.run()
        self._journal.record(Closed())

    async def _loop(self) -> None:
        while not self._state.outcome:
            if outcome := gate.reason_to_stop(self._state):
                self._journal.conclude(outcome)
            elif step := await self._decisions.next():
                if self._decisions.ends_the_run(step):
                    await self._decisions.finish(step)
                    continue
                if outcome := gate.overspent(self._state):
                    self._journal.conclude(outcome)
                await self._calls.perform(step)

    async def _keep_time(self) -> None:
        """Stop the run when its budget of seconds is spent. The clock stands still while an ask is open."""
        state = self._state
        while not state.outcome and (budget := state.contract.budget.seconds) is not None:
            if (left := budget - state.worked(workflow.time())) <= 0:
                self._journal.stop("budget_seconds", f"The run used its budget of {budget:g} seconds.")
                return
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: bool(state.asks or state.outcome), timeout=left, timeout_summary="Budget of seconds"
                )
            await workflow.wait_condition(lambda: not state.asks or state.outcome is not None)

    async def _settle_leftovers(self) -> None:
        """In a reopened run: what a terminated workflow left in doubt, and the claims that it could not see to."""
        for call in self._state.calls.values():
            if call.doubt:
                action: Action = "do" if call.effect == "unknown" else "undo"
                await self._settlement.settle(action, call)
            if call.claim and (call.source != "tool" or not call.standing):
                await self._claims.report(call)

    def receive(self, signal: Signal) -> None:
        if reason := objection(self._state, signal):
            self._asks.ignore(signal, reason)
        elif isinstance(signal, Response):
            self._asks.receive(signal)
        elif isinstance(signal, Cancel):
            detail = f"Cancelled by {signal.by or 'a person'}" + (f": {signal.reason}" if signal.reason else ".")
            outcome = Outcome(status="stopped", reason="cancelled", detail=detail)
            self._journal.record(Concluded(outcome=outcome, by=signal.by, token=signal.token))
        elif isinstance(signal, Rollback):
            self._roll_back(signal)

    def _roll_back(self, signal: Rollback) -> None:
        self._journal.record(RollbackAsked(to=signal.to, by=signal.by, token=signal.token))
        # An answer does not outlive the effects that it reports.
        if self._state.outcome is None or self._state.outcome.status == "ok":
            detail = f"Rollback was asked for by {signal.by or 'a person'}."
            self._journal.record(Concluded(outcome=Outcome(status="stopped", reason="rolled_back", detail=detail)))
        # Asking for a rollback answers "roll back?", and "try that undo again?".
        for ask in self._state.asks.values():
            if ask.subject == "rollback" or (ask.kind, ask.subject) == ("blocked", "undo"):
                self._asks.receive(Approve(ask=ask.id, by=signal.by))
