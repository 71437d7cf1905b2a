"""Rolls back sub-agents. Each child owns its effects, so the parent asks the child to undo them and then watches."""

import asyncio

from temporalio import workflow

from surefoot.core import entries as e
from surefoot.core import messages as m
from surefoot.core.agent_spec import Timing
from surefoot.core.base import truncate
from surefoot.core.calls import Failure
from surefoot.core.effects import children_of, is_covered
from surefoot.core.run_outcomes import Cost
from surefoot.core.state import Call
from surefoot.workflows.guard.extensions import AskForWorker
from surefoot.workflows.guard.parts import GuardParts

_WATCHING = Timing(timeout=86400, attempts=100, backoff=1)
_INSPECTING = Timing(timeout=3600, attempts=5, backoff=1)
_UNDOS_AT_ONCE = 10


class ChildRollback:
    def __init__(self, guard: GuardParts) -> None:
        self._journal = guard.journal
        self._state = guard.state
        self._activities = guard.activities

    async def find_later_writes(self, keeping: list[str | None]) -> None:
        """Find the sub-agents that wrote after they reported to this run, as a later message can make them do."""
        state = self._state
        calls = {
            run: call
            for call, runs in children_of(state.calls.values())
            for run in runs
            if call.finished and is_covered(state, call, keeping) and not (call.in_effect and call.children[run])
        }
        if not calls or not workflow.patched("inspect-children-before-rollback"):
            return
        undone = [run for run, call in calls.items() if call.effect == "undone" and call.children[run]]
        query = m.ChildrenQuery(parent=state.run, parent_started_at=state.started_at, runs=list(calls), undone=undone)
        summary = "Look for later writes of sub-agents"
        report = await self._activities.run(
            m.INSPECT_CHILDREN, query, m.ChildrenReport, _INSPECTING, summary, cancel_on_stop=False
        )
        if isinstance(report, Failure):
            report = m.ChildrenReport(need_rollback={run: "stopped" for run in calls if run not in undone})
        changed = {calls[run].id for run in report.need_rollback}
        for run, call in calls.items():
            standing = run in report.need_rollback
            if standing or (call.id in changed and call.children[run]):
                status = report.need_rollback.get(run) or report.clean.get(run, "stopped")
                self._journal.record(
                    e.ChildEnded(call=call.id, run=run, status=status, standing=standing, spent=Cost())
                )

    async def undo(self, call: Call, ask_for_worker: AskForWorker) -> bool:
        """Returns False if a person stopped a child's rollback, or stopped waiting for its worker."""
        since = workflow.time()
        while left := await self._undo_all(call, since):
            unserved = next((run for run, status in left.items() if status.no_worker), None)
            listed = "; ".join(f"{run}: {', '.join(status.standing)}" for run, status in left.items())
            message = left[unserved].standing[0] if unserved else f"These still stand. {listed}"
            failure = Failure(code="refused", message=truncate(message, 2000))
            self._journal.record(e.UndoFailed(call=call.id, failure=failure))
            if unserved is None:
                return not any(status.halted for status in left.values())
            served = self._watch(m.ChildRollbackRequest(run=unserved, parent=self._state.run, until_served=True))
            if not await ask_for_worker(call, message, served):
                return False
        self._journal.record(e.Undone(call=call.id))
        return True

    async def _undo_all(self, call: Call, since: float) -> dict[str, m.ChildRollbackStatus]:
        """Returns the children that still have effects afterwards."""
        self._journal.record(e.Attempted(call=call.id, action="undo"))
        runs = [run for run, standing in reversed(call.children.items()) if standing]
        slots = asyncio.Semaphore(_UNDOS_AT_ONCE)
        unserved: list[m.ChildRollbackStatus] = []

        async def undo_one(run: str) -> m.ChildRollbackStatus:
            async with slots:
                # All children of a call have the same agent, so if one child has no worker, none has.
                if unserved:
                    return unserved[0]
                status = await self._watch(m.ChildRollbackRequest(run=run, parent=self._state.run, since=since))
                if status.no_worker:
                    unserved.append(status)
            while status.asks:
                known = [ask.ask.id for ask in status.asks]
                status = await self._watch(m.ChildRollbackRequest(run=run, parent=self._state.run, known=known))
            return status

        statuses = await asyncio.gather(*map(undo_one, runs))
        return {run: status for run, status in zip(runs, statuses, strict=True) if status.standing}

    async def _watch(self, watch: m.ChildRollbackRequest) -> m.ChildRollbackStatus:
        summary = f"Roll back {watch.run}"
        status = await self._activities.run(
            m.ROLL_BACK_CHILD, watch, m.ChildRollbackStatus, _WATCHING, summary, cancel_on_stop=False
        )
        status = (
            m.ChildRollbackStatus(standing=[status.message], halted=True) if isinstance(status, Failure) else status
        )
        if status.asks != self._state.child_asks.get(watch.run, []):
            self._journal.record(e.ChildAsksChanged(run=watch.run, asks=status.asks))
        return status
