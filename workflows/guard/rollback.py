"""Taking a run's effects back, newest first."""

import asyncio
from collections.abc import Awaitable

from temporalio import workflow

from surefoot.core.effects import to_undo, undoable
from surefoot.core.entries import BY_POLICY, UNCONFIRMED, Answered, Failure, RollbackAsked, RollbackEnded, UndoFailed
from surefoot.core.masking import describe_call
from surefoot.core.state import Call
from surefoot.workflows.agent.children import Children
from surefoot.workflows.guard.asks import Asks
from surefoot.workflows.guard.claims import Claims
from surefoot.workflows.guard.intake import Intake
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.reconciler import Reconciler
from surefoot.workflows.guard.writes import Writes


class Rollback:
    def __init__(
        self,
        journal: Journal,
        asks: Asks,
        effects: Writes,
        settlement: Reconciler,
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
        self._inspected: set[str | None] = set()

    async def by_policy(self) -> None:
        """Ask for the rollback that the agent's `on_failure` wants, if the run did not end well."""
        state = self._state
        ended_well = state.outcome and state.outcome.status == "ok"
        if state.accepted_spec and state.accepted_spec.on_failure != "keep" and not (ended_well or state.rollbacks):
            await self._children.inspect([state.kept])
        standing = to_undo(state, [state.kept])
        if not standing or state.rollbacks or (state.outcome and state.outcome.status == "ok"):
            return
        if state.agent_spec.on_failure == "rollback":
            self._journal.record(RollbackAsked(to=state.kept, by=BY_POLICY))
        elif state.agent_spec.on_failure == "ask" and any(undoable(state, call) for call in standing):
            plan = "; ".join(
                describe_call(state, call) + ("" if undoable(state, call) else " (cannot be undone)")
                for call in standing[:20]
            )
            prompt = f"The run did not finish. {state.outcome.detail if state.outcome else ''} Roll back {plan}?"
            answer = await self._asks.ask("approval", "rollback", prompt, cancel_on_stop=False)
            if answer.verdict == "approved" and not state.rollbacks:
                self._journal.record(RollbackAsked(to=state.kept, by=answer.by))

    async def run(self) -> None:
        passed: set[str] = set()
        self._inspected = set()
        await self._inspect_children()
        had_undo = await self._look_for_restored_hooks()
        while call := self._next(passed, had_undo):
            passed.add(call.id)
            card = self._state.agent_spec.tools[call.tool]
            hook = None if card.child else card.hooks.get("undo")
            if hook and hook.needs_result and not await self._settlement.result_for("undo", call):
                continue
            if not await (self._children.undo(call, self._ask_for_worker) if card.child else self._undo(call)):
                break
            await self._inspect_children()
        standing = [each.id for each in to_undo(self._state, self._state.rollbacks)]
        self._journal.record(RollbackEnded(standing=standing, halted=call is not None))

    async def _inspect_children(self) -> None:
        """Once for each rollback, since one that comes meanwhile can reach further back."""
        while new := [kept for kept in self._state.rollbacks if kept not in self._inspected]:
            self._inspected.update(new)
            await self._children.inspect(new)

    async def _look_for_restored_hooks(self) -> set[str]:
        """The run may know its tools from a deploy that lacked an undo hook. Returns the calls that had one."""
        state = self._state
        plan = to_undo(state, state.rollbacks)
        had_undo = {call.id for call in plan if undoable(state, call)}
        if len(had_undo) == len(plan) or not workflow.patched("refresh-before-rollback"):
            return set()
        await self._intake.refresh()
        return had_undo

    def _next(self, passed: set[str], had_undo: set[str]) -> Call | None:
        # Planned afresh each time: a second rollback can widen the first.
        plan = (call for call in to_undo(self._state, self._state.rollbacks) if call.id not in passed)
        return next((call for call in plan if call.id in had_undo or undoable(self._state, call)), None)

    async def _ask_for_worker(self, call: Call, problem: str, served: Awaitable[object]) -> bool:
        """True once a worker has come, or a person says to try again."""
        prompt = (
            f"{describe_call(self._state, call, 600)} was not undone: {problem} Approve to try again, or reject to stop this "
            "rollback here. A sub-agent that was already asked still rolls back when its worker starts."
        )
        asking = asyncio.create_task(self._asks.ask("blocked", "undo", prompt, call, cancel_on_stop=False))
        waiting = asyncio.ensure_future(served)
        await workflow.wait_condition(lambda: asking.done() or waiting.done())
        waiting.cancel()
        if asking.done():
            return asking.result().verdict == "approved"
        asking.cancel()
        for ask in [ask for ask in self._state.asks.values() if ask.call == call.id]:
            self._journal.record(Answered(ask=ask.id, verdict="withdrawn"))
        return True

    async def _undo(self, call: Call) -> bool:
        """False if it failed and a person said to stop. Older effects then stay, since this one may depend on them."""
        while True:
            # An earlier attempt at the write that is still alive would land after its own undo.
            await self._settlement.wait_out(call)
            failure = await self._effects.carry_out("undo", call)
            if failure is None:
                await self._claims.report(call)
                return True
            if failure.needs_result and patched("ask-for-whole-result", call.id):
                return True  # A person was asked for the result, and chose to go on without this undo.
            if failure.code == "changed":
                refreshed = await self._intake.refresh(call)
                removed = call.tool in self._intake.removed_tools or not undoable(self._state, call)
                if removed and workflow.patched("name-missing-undo-hook"):
                    self._intake.reset_refreshes(call)
                    problem = f"The worker for {self._state.agent!r} has no tool {call.tool} with an undo hook."
                    failure = Failure(code="changed", message=f"{problem} Start a worker that has it.")
                elif refreshed and undoable(self._state, call):
                    continue
            if failure.code != "not_happened":
                self._journal.record(UndoFailed(call=call.id, failure=failure))
            card = self._state.agent_spec.tools[call.tool]
            unconfirmed = failure.inferred and not card.single_request and "undo_reconcile" not in card.hooks
            problem = f"{failure.message} {UNCONFIRMED}" if unconfirmed else failure.message
            prompt = (
                f"{describe_call(self._state, call, 600)} was not undone: {problem} "
                "Approve to try again, or reject to stop the rollback here."
            )
            if (await self._asks.ask("blocked", "undo", prompt, call, cancel_on_stop=False)).verdict != "approved":
                return False
