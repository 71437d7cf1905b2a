"""Undoes a run's effects, newest first."""

import asyncio
from collections.abc import Awaitable, Callable

from temporalio import workflow

from surefoot.core.agent_spec import Timing
from surefoot.core.calls import UNCONFIRMED, Failure
from surefoot.core.effects import to_undo, undoable
from surefoot.core.entries import BY_POLICY, Restored, RollbackAsked, RollbackEnded, UndoFailed
from surefoot.core.masking import describe_call
from surefoot.core.messages import RESTORE_WRITES
from surefoot.core.state import Archive, Call
from surefoot.workflows.guard.extensions import SubAgentRollback
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.patches import patched

_MAX_EVENTS = 20_000
_RESTORING = Timing(timeout=3600, attempts=5, backoff=1)


async def restore_archived_writes(guard: GuardParts, names: list[str]) -> None:
    """Bring back writes that a guard's checkpoint left out."""
    if names:
        summary = "Read the run's earlier writes"
        restored = await guard.activities.run(
            RESTORE_WRITES, Archive(effects=names), Restored, _RESTORING, summary, cancel_on_stop=False
        )
        if isinstance(restored, Restored):
            guard.journal.record(restored)


class Rollback:
    def __init__(self, guard: GuardParts, sub_agents: SubAgentRollback) -> None:
        self._guard = guard
        self._journal = guard.journal
        self._state = guard.state
        self._sub_agents = sub_agents
        self._inspected: set[str | None] = set()

    async def apply_on_failure(self) -> None:
        """If the run did not end `ok`, request the rollback that the agent's `on_failure` asks for."""
        state = self._state
        ended_well = state.outcome and state.outcome.status == "ok"
        if state.accepted_spec and state.accepted_spec.on_failure != "keep" and not (ended_well or state.rollbacks):
            await self._sub_agents.find_later_writes([state.kept])
        in_effect = to_undo(state, [state.kept])
        if not in_effect or state.rollbacks or (state.outcome and state.outcome.status == "ok"):
            return
        if state.agent_spec.on_failure == "rollback":
            self._journal.record(RollbackAsked(to=state.kept, by=BY_POLICY))
        elif state.agent_spec.on_failure == "ask" and any(undoable(state, call) for call in in_effect):
            plan = "; ".join(
                describe_call(state, call) + ("" if undoable(state, call) else " (cannot be undone)")
                for call in in_effect[:20]
            )
            prompt = f"The run did not finish. {state.outcome.detail if state.outcome else ''} Roll back {plan}?"
            answer = await self._guard.asks.ask("approval", "rollback", prompt, cancel_on_stop=False)
            if answer.verdict == "approved" and not state.rollbacks:
                self._journal.record(RollbackAsked(to=state.kept, by=answer.by))

    async def run(self, should_roll_over: Callable[[], bool]) -> bool:
        """Returns False if the rollback must go on in a new workflow."""
        await restore_archived_writes(self._guard, self._state.archive.effects)
        tried: set[str] = set()
        self._inspected = set()
        await self._find_later_writes()
        had_undo = await self._look_for_restored_hooks()
        while call := self._next(tried, had_undo):
            is_long = workflow.info().get_current_history_length() > _MAX_EVENTS
            if tried and is_long and should_roll_over() and workflow.patched("roll-over-in-rollback"):
                return False
            tried.add(call.id)
            tool = self._state.definition(call)
            hook = None if tool.child else tool.hooks.get("undo")
            if hook and hook.needs_result and not await self._guard.reconciler.ensure_result("undo", call):
                continue
            if not await (self._sub_agents.undo(call, self._ask_for_worker) if tool.child else self._undo(call)):
                break
            await self._find_later_writes()
        in_effect = [each.id for each in to_undo(self._state, self._state.rollbacks)]
        self._journal.record(RollbackEnded(standing=in_effect, halted=bool(call or self._state.archive.effects)))
        return True

    async def _find_later_writes(self) -> None:
        """Ask the sub-agents again for each new rollback, because a later request can cover older calls."""
        while new := [kept for kept in self._state.rollbacks if kept not in self._inspected]:
            self._inspected.update(new)
            await self._sub_agents.find_later_writes(new)

    async def _look_for_restored_hooks(self) -> set[str]:
        """Refresh the spec, which may be from a deploy that lacked an undo hook. Returns the calls that had one."""
        state = self._state
        plan = to_undo(state, state.rollbacks)
        had_undo = {call.id for call in plan if undoable(state, call)}
        if len(had_undo) == len(plan) or not workflow.patched("refresh-before-rollback"):
            return set()
        await self._guard.intake.refresh()
        return had_undo

    def _next(self, tried: set[str], had_undo: set[str]) -> Call | None:
        # The plan is made again each time, because a second rollback can cover more than the first.
        plan = (call for call in to_undo(self._state, self._state.rollbacks) if call.id not in tried)
        return next((call for call in plan if call.id in had_undo or undoable(self._state, call)), None)

    async def _ask_for_worker(self, call: Call, problem: str, served: Awaitable[object]) -> bool:
        """Returns True when a worker has started, or when a person says to try again."""
        prompt = (
            f"{describe_call(self._state, call, 600)} was not undone: {problem} "
            "Approve to try again, or reject to stop this rollback here. "
            "A sub-agent that was already asked still rolls back when its worker starts."
        )
        asking = asyncio.create_task(self._guard.asks.ask("blocked", "undo", prompt, call, cancel_on_stop=False))
        waiting = asyncio.ensure_future(served)
        await workflow.wait_condition(lambda: asking.done() or waiting.done())
        waiting.cancel()
        if asking.done():
            return asking.result().verdict == "approved"
        asking.cancel()
        self._guard.asks.withdraw_about(call)
        return True

    async def _undo(self, call: Call) -> bool:
        """Returns False if a person stopped the rollback. Older effects then stay, because this one may need them."""
        while True:
            # A request from an earlier attempt at the write could otherwise land after the undo.
            await self._guard.reconciler.wait_until_settled(call)
            failure = await self._guard.writes.run_attempts("undo", call)
            if failure is None:
                await self._guard.claims.report(call)
                await self._guard.controls.release_share(call)
                return True
            if failure.needs_result and patched("ask-for-whole-result", call.id):
                return True  # A person was asked for the result, and chose to go on without this undo.
            if failure.code == "changed":
                refreshed = await self._guard.intake.refresh(call)
                removed = call.tool in self._guard.intake.removed_tools or not undoable(self._state, call)
                if removed and workflow.patched("name-missing-undo-hook"):
                    self._guard.intake.reset_refreshes(call)
                    problem = f"The worker for {self._state.agent!r} has no tool {call.tool} with an undo hook."
                    failure = Failure(code="changed", message=f"{problem} Start a worker that has it.")
                elif refreshed and undoable(self._state, call):
                    continue
            if failure.code != "not_happened":
                self._journal.record(UndoFailed(call=call.id, failure=failure))
            tool = self._state.definition(call)
            unconfirmed = failure.inferred and not tool.single_request and "undo_reconcile" not in tool.hooks
            problem = f"{failure.message} {UNCONFIRMED}" if unconfirmed else failure.message
            prompt = (
                f"{describe_call(self._state, call, 600)} was not undone: {problem} "
                "Approve to try again, or reject to stop the rollback here."
            )
            answer = await self._guard.asks.ask("blocked", "undo", prompt, call, cancel_on_stop=False)
            if answer.verdict != "approved":
                return False
