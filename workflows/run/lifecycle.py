"""The loop, and the end of a run."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from temporalio import workflow

from surefoot.core.entries import Action, Closed, Continued, Messaged
from surefoot.workflows.agent.answers import Answers, ends_the_run
from surefoot.workflows.agent.built_ins import Builtins
from surefoot.workflows.agent.children import Children
from surefoot.workflows.agent.context import Context
from surefoot.workflows.agent.decisions import Decisions
from surefoot.workflows.guard import gate
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.asks import Asks
from surefoot.workflows.guard.authorizer import CallAuthorizer
from surefoot.workflows.guard.calls import Calls
from surefoot.workflows.guard.claims import Claims
from surefoot.workflows.guard.intake import Intake
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.reads import Reads
from surefoot.workflows.guard.reconciler import Reconciler
from surefoot.workflows.guard.rollback import Rollback
from surefoot.workflows.guard.writes import Writes


class Lifecycle:
    def __init__(self, journal: Journal, asks: Asks) -> None:
        self._journal = journal
        self._state = journal.state
        dispatch = Activities(journal)
        self._intake = intake = Intake(journal, dispatch)
        self._claims = claims = Claims(journal, dispatch)
        self._settlement = settlement = Reconciler(journal, dispatch, asks)
        clearance = CallAuthorizer(journal, dispatch, asks, intake, claims)
        reads, actions = Reads(journal, dispatch, clearance), Builtins(journal, dispatch, asks)
        self._effects = effects = Writes(journal, dispatch, clearance, settlement, claims, reads)
        children = Children(journal, dispatch)
        self._calls = Calls(journal, intake, clearance, reads, effects, actions, children)
        self._decisions = Decisions(journal, dispatch, asks, intake, Context(journal, dispatch, self._calls))
        self._answers = Answers(journal, dispatch, asks)
        self._rollback = Rollback(journal, asks, effects, settlement, claims, children, intake)

    async def run(self, *, reopened: bool, announced: Callable[[], Awaitable[None]]) -> None:
        """Returns when the run has closed, or is between two steps and should roll over."""
        state = self._state
        if reopened:
            await self._settle_leftovers()
        elif state.accepted_spec is None or (state.origin and not state.origin.contracted):
            await self._intake.accept()
        while True:
            if not reopened:
                await self._work()
                # Here, and not at the very end: a signal that comes during this wait must still be acted on.
                await announced()
                if state.outcome is None:
                    return
                await self._rollback.by_policy()
            while state.rollbacks:
                await self._rollback.run()
                await announced()
            if not reopened:
                self._next_message()
            if not (state.wake and state.accepted_spec):
                break
            reopened = False
            self._journal.record(Continued())
            await self._intake.refresh()
            # A stop skips verification, and the turn that follows could end `ok` on that write.
            for call in state.written():
                if call.effect == "done" and call.own and call.verified is None and not call.unverifiable:
                    await self._effects.verify(call)
        self._journal.record(Closed())

    def _next_message(self) -> None:
        """A fork is told what the original was told next, unless it has failed or a person has ended it."""
        origin, outcome = self._state.origin, self._state.outcome
        going = outcome and outcome.status != "failed" and outcome.reason not in ("cancelled", "rolled_back", "blocked")
        if origin and origin.messages and going and not self._state.wake:
            self._journal.record(Messaged(text=origin.messages[0], by=origin.run, inherited=True))

    async def _work(self) -> None:
        clock = asyncio.create_task(self._keep_time())
        while not self._state.outcome:
            if outcome := gate.reason_to_stop(self._state):
                self._journal.conclude(outcome)
            elif self._should_roll_over():
                break
            elif step := await self._decisions.next():
                if ends_the_run(step):
                    await self._answers.finish(step)
                    continue
                if outcome := gate.overspent(self._state):
                    self._journal.conclude(outcome)
                await self._calls.perform()
        clock.cancel()

    def _should_roll_over(self) -> bool:
        info, limit = workflow.info(), self._state.agent_spec.rollover
        due = info.is_continue_as_new_suggested() or (limit is not None and info.get_current_history_length() >= limit)
        # A checkpoint can be large enough to earn the suggestion by itself.
        return due and self._journal.has_decided

    async def _keep_time(self) -> None:
        """Stop the run when its budget of seconds is spent. The clock stands still while it waits."""
        state = self._state
        while not state.outcome and (budget := state.agent_spec.budget.seconds) is not None:
            if (left := budget - state.worked(workflow.time()) + state.earlier.seconds) <= 0:
                self._journal.stop("budget_seconds", f"The run used its budget of {budget:g} seconds.")
                return
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: bool(state.waiting or state.outcome), timeout=left, timeout_summary="Budget of seconds"
                )
            await workflow.wait_condition(lambda: not state.waiting or state.outcome is not None)

    async def _settle_leftovers(self) -> None:
        """In a reopened run: what a terminated workflow left in doubt, and the claims that it could not see to."""
        for call in list(self._state.calls.values()):
            if call.unknown_cause:
                action: Action = "do" if call.effect == "unknown" else "undo"
                await self._settlement.settle(action, call)
            if call.claim and (call.source != "tool" or not call.in_effect):
                await self._claims.report(call)
