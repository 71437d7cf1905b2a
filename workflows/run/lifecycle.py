"""The stages of a run's workflow: intake, the decider's work, rollback, and then a new turn or the close."""

from collections.abc import Callable
from typing import Protocol

from temporalio import workflow

from surefoot.core.calls import Action
from surefoot.core.entries import Closed, Continued
from surefoot.workflows.agent import rules
from surefoot.workflows.agent.child_rollback import ChildRollback
from surefoot.workflows.agent.children import Children
from surefoot.workflows.agent.loop import ModelLoop
from surefoot.workflows.caller.inbox import CallInbox
from surefoot.workflows.caller.loop import CallerLoop
from surefoot.workflows.guard.asks import Asks
from surefoot.workflows.guard.calls import Calls
from surefoot.workflows.guard.journal import HistorySize, Journal
from surefoot.workflows.guard.named_undos import NamedUndos
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.rollback import Rollback
from surefoot.workflows.run.modes import RunMode
from surefoot.workflows.run.notices import Notices


class Decider(Protocol):
    """Who decides which calls a run makes."""

    def has_work(self) -> bool:
        """Whether a message or a call has arrived since the run concluded."""

    async def work(self, should_roll_over: Callable[[], bool]) -> None:
        """Record decisions and run their calls. Return when the run has concluded, or is ready to roll over."""


class Lifecycle:
    def __init__(self, journal: Journal, asks: Asks, mode: RunMode, inbox: CallInbox, notices: Notices) -> None:
        self._notices = notices
        self._journal = journal
        self._state = state = journal.state
        self._mode = mode
        write_rules = [*mode.write_rules, lambda call, _: rules.reason_not_to_write(state, call)]
        self._guard = guard = GuardParts(journal, asks, write_rules, mode.spec_overrides)
        executor = mode.executor(guard, Children(guard))
        self._decider: Decider = (
            CallerLoop(guard, executor, inbox, lambda: notices.are_starting)
            if state.request.guard
            else ModelLoop(guard, Calls(guard, executor, mode.built_ins(guard)))
        )
        self._rollback = Rollback(guard, ChildRollback(guard))
        self.undos = NamedUndos(guard, lambda: notices.are_starting)

    async def run(self, *, reopened: bool) -> None:
        """Returns when the run has closed, or should roll over."""
        state = self._state
        if reopened:
            await self._recover_after_termination()
        elif not state.is_accepted:
            await self._guard.intake.accept()
        while True:
            self.undos.may_start = True
            if not reopened:
                await self._decider.work(self._should_roll_over)
                self.undos.may_start = state.outcome is not None
                # This wait is not at the very end, because a signal that arrives during it must still be acted on.
                await self._notices.all_started()
                if state.outcome is None:
                    return
                self.undos.may_start = True
                await self._wait_for_undos()
                await self._rollback.apply_on_failure()
            while state.rollbacks or state.undos:
                await self._wait_for_undos()
                has_ended = not state.rollbacks or await self._rollback.run(self._should_roll_over)
                await self._notices.all_started()
                if not has_ended:
                    return
            if not reopened:
                self._mode.after_turn(self._journal)
            if not (self._decider.has_work() and state.accepted_spec):
                break
            reopened = False
            await self._start_next_turn()
        self._journal.record(Closed())

    async def _wait_for_undos(self) -> None:
        """Named undos that have not begun wait for a rollback, so a rollback does not wait for those."""

        def can_proceed() -> bool:
            return not self.undos.is_busy and bool(self._state.rollbacks or not self._state.undos)

        while not can_proceed():
            await workflow.wait_condition(can_proceed)

    async def _start_next_turn(self) -> None:
        self._journal.record(Continued())
        await self._guard.intake.refresh()
        # A run that stops skips verification. The new turn must not end `ok` on a write that was never verified.
        for call in self._state.written():
            if call.effect == "done" and call.own and call.verified is None and not call.unverifiable:
                await self._guard.writes.verify(call)

    def _should_roll_over(self) -> bool:
        # A guard's loop asks this in a wait's condition.
        size = self._journal.history_size if self._state.request.guard else HistorySize.now()
        limit = self._state.agent_spec.rollover
        due = size.rollover_suggested or (limit is not None and size.events >= limit)
        # A large checkpoint alone can make Temporal suggest a rollover, so do some work first.
        has_worked = self._journal.has_decided or self.undos.has_worked or bool(self._state.rollbacks)
        return due and has_worked and self.undos.allows_rollover

    async def _recover_after_termination(self) -> None:
        """A terminated workflow can leave writes with unknown outcomes, and claims that it never updated."""
        for call in list(self._state.calls.values()):
            if call.unknown_cause:
                action: Action = "do" if call.effect == "unknown" else "undo"
                await self._guard.reconciler.settle(action, call)
            if call.claim and (call.source != "tool" or not call.in_effect):
                await self._guard.claims.report(call)
            await self._guard.controls.release_share(call)
