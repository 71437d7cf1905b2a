"""Taking a run's effects back, newest first."""

from surefoot.contracts.effects import to_undo, undoable
from surefoot.contracts.entries import BY_POLICY, RollbackAsked, RollbackEnded, UndoFailed
from surefoot.contracts.masking import shown
from surefoot.contracts.state import Call
from surefoot.workflows.asks import Asks
from surefoot.workflows.children import Children
from surefoot.workflows.claims import Claims
from surefoot.workflows.effects import Effects
from surefoot.workflows.intake import Intake
from surefoot.workflows.journal import Journal
from surefoot.workflows.settlement import Settlement


class Rollback:
    def __init__(
        self,
        journal: Journal,
        asks: Asks,
        effects: Effects,
        settlement: Settlement,
        claims: Claims,
        children: Children,
        intake: Intake,
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._asks = asks
        self._effects = effects
        self._settlement = settlement
        self._claims = claims
        self._children = children
        self._intake = intake

    async def by_policy(self) -> None:
        """Ask for the rollback that the agent's `on_failure` wants, if the run did not end well."""
        state = self._state
        standing = to_undo(state, [state.kept])
        if not standing or state.rollbacks or (state.outcome and state.outcome.status == "ok"):
            return
        if state.contract.on_failure == "rollback":
            self._journal.record(RollbackAsked(to=state.kept, by=BY_POLICY))
        elif state.contract.on_failure == "ask" and any(undoable(state, call) for call in standing):
            plan = "; ".join(
                shown(state, call) + ("" if undoable(state, call) else " (cannot be undone)") for call in standing[:20]
            )
            prompt = f"The run did not finish. {state.outcome.detail if state.outcome else ''} Roll back {plan}?"
            answer = await self._asks.ask("approval", "rollback", prompt, yields=False)
            if answer.verdict == "approved" and not state.rollbacks:
                self._journal.record(RollbackAsked(to=state.kept, by=answer.by))

    async def run(self) -> None:
        passed: set[str] = set()
        while call := self._next(passed):
            passed.add(call.id)
            card = self._state.contract.cards[call.tool]
            if (
                not card.child
                and card.hooks["undo"].needs_result
                and not await self._settlement.result_for("undo", call)
            ):
                continue
            if not await (self._children.undo(call) if card.child else self._undo(call)):
                break
        standing = [each.id for each in to_undo(self._state, self._state.rollbacks)]
        self._journal.record(RollbackEnded(standing=standing, halted=call is not None))

    def _next(self, passed: set[str]) -> Call | None:
        # Planned afresh each time: a second rollback can widen the first.
        plan = to_undo(self._state, self._state.rollbacks)
        return next((call for call in plan if call.id not in passed and undoable(self._state, call)), None)

    async def _undo(self, call: Call) -> bool:
        """False if it failed and a person said to stop. Older effects then stay, since this one may depend on them."""
        while True:
            # An earlier attempt at the write that is still alive would land after its own undo.
            await self._settlement.wait_out(call)
            failure = await self._effects.carry_out("undo", call)
            if failure is None:
                await self._claims.report(call)
                return True
            if failure.code == "changed" and await self._intake.refresh(call) and undoable(self._state, call):
                continue
            if failure.code != "not_happened":
                self._journal.record(UndoFailed(call=call.id, failure=failure))
            prompt = (
                f"{shown(self._state, call, 600)} was not undone: {failure.message} "
                "Approve to try again, or reject to stop the rollback here."
            )
            if (await self._asks.ask("blocked", "undo", prompt, call, yields=False)).verdict != "approved":
                return False
