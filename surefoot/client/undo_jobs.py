"""Starts, reads and stops the workflow that carries out an undo plan. Reading it needs no worker."""

import asyncio
import contextlib
import re
import time
from collections import Counter
from typing import Literal

from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy

from surefoot.client.chain import describe, has_ended, ignore_not_found
from surefoot.client.internals import ClientInternals
from surefoot.client.reader import NEWEST
from surefoot.client.undo_plans import PlannedUndo, UndoPlan, plan_id
from surefoot.client.workers import count_workers, lacks_worker
from surefoot.core import bulk_undo as b
from surefoot.core.base import Record, digest
from surefoot.core.calls import UNCONFIRMED
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.names import agent_of, scope_of, task_queue
from surefoot.core.signals import MAX_UNDOS_AT_ONCE

# Each group of writes reopens its closed run, and reading a run takes longer with each reopening.
_MAX_GROUPS_OF_A_RUN = 20
_MAX_RUNS_EXPLAINED = 100
_POLL_SECONDS = 0.2

REASONS: dict[b.Obstacle, str] = {
    "no_hook": "Its tool has no undo hook. Write one, start a worker that has it, and undo again.",
    "unconfirmed": f"It failed. {UNCONFIRMED} Check it by hand.",
    "overwritten": "A later write of its tool, which stays, seems to have changed the same thing. `--force` undoes it.",
    "undo_failed": "Its undo failed.",
    "newer_failed": "The undo of a newer write failed. To undo this one anyway, use `--run`, `--call` and `--force`.",
    "refused": "Its run did not take the request. Its worker may be an older release, which cannot undo one write.",
    "unreadable": "Its run has been deleted, or cannot be read or reopened. `surefoot show` says which.",
    "stopped": "The undo was stopped before it came to this write.",
    "needs_person": "This write, or a newer one, waits for a person. It is undone after the answer to that ask.",
    "no_worker": "No worker serves its agent. It will be undone when you start a worker.",
    "slow": "Its run is still working on it.",
}


class NotUndone(Record):
    run: str
    call: str
    agent: str
    obstacle: b.Obstacle
    reason: str


class UndoJob(Record):
    """The progress of an undo."""

    id: str
    status: Literal["running", "waiting", "ended"]
    """`waiting` means that the rest needs a person, a worker or time. The undo goes on by itself, for about a day."""
    total: int
    undone: int
    """How many writes of the plan are no longer in effect."""
    left: list[NotUndone]
    """The writes that are still in effect. This is empty while the status is `running`."""
    warnings: list[str] = []


class UndoJobs:
    def __init__(self, shared: ClientInternals) -> None:
        self._shared = shared
        self._temporal = shared.temporal
        self._owner = digest(str(shared.restriction))

    async def start(self, plan: UndoPlan, by: str | None) -> UndoJob:
        shared, id = self._shared, plan_id(self._shared, plan.effects)
        todo = group([each for each in plan.effects if not each.obstacle])
        left = group([each for each in plan.effects if each.obstacle])
        total = len(plan.effects)
        with shared.rpc_errors():
            # The caller may have built the plan itself. A restricted reader refuses a run of another owner.
            for run in {each.run for each in plan.effects} if shared.restriction else ():
                await shared.reader.read(run, NEWEST)
            if not todo:
                return UndoJob(id=id, status="ended", total=total, undone=0, left=await self._explained(left))
            workers = await count_workers(self._temporal, shared.scope, {each.agent for each in todo})
            agent = next((each.agent for each in todo if workers.get(each.agent)), todo[0].agent)
            await self._temporal.start_workflow(
                b.UNDO_WORKFLOW,
                b.UndoWork(by=by, todo=todo, left=left).model_dump(mode="json", exclude_defaults=True),
                id=id,
                task_queue=task_queue(agent, shared.scope),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                memo={b.PROGRESS: b.UndoProgress(total=total, owner=self._owner)},
                static_summary=f"Undo {total:,} writes",
            )
        return await self.read(id, 0)

    async def read(self, id: str, wait: float | None) -> UndoJob:
        deadline = None if wait is None else time.monotonic() + wait
        with self._shared.rpc_errors():
            while True:
                described, progress = await self._find(id)
                # Every round but the first is an execution that another one continued into.
                is_first_round = described.raw_info.first_run_id == described.run_id
                if has_ended(described) or not is_first_round:
                    return await self._with_left(described, progress)
                job = UndoJob(id=id, status="running", total=progress.total, undone=progress.undone, left=[])
                if await lacks_worker(self._temporal, described):
                    agent = agent_of(described.task_queue)
                    warning = f"No worker serves {agent!r}. The undo continues when you run `surefoot worker FILE`."
                    return job.model_copy(update={"status": "waiting", "warnings": [warning]})
                if deadline is not None and time.monotonic() >= deadline:
                    return job
                await asyncio.sleep(_POLL_SECONDS)

    async def stop(self, id: str) -> UndoJob:
        with self._shared.rpc_errors():
            await self._find(id)
            with ignore_not_found():
                await self._temporal.get_workflow_handle(id).signal(b.STOP_UNDO)
        return await self.read(id, 0)

    async def _find(self, id: str) -> tuple[WorkflowExecutionDescription, b.UndoProgress]:
        described = await describe(self._temporal, id) if re.fullmatch("undo-[0-9a-f]{16}", id) else None
        is_undo = described and described.workflow_type == b.UNDO_WORKFLOW
        if described and is_undo and scope_of(described.task_queue) == self._shared.scope:
            progress = await described.memo_value(b.PROGRESS, type_hint=b.UndoProgress)
            if not self._shared.restriction or progress.owner == self._owner:
                return described, progress
        raise RunNotFound(f"There is no undo {id!r}. `surefoot undo` prints the id when it starts.")

    async def _with_left(self, described: WorkflowExecutionDescription, progress: b.UndoProgress) -> UndoJob:
        handle = self._temporal.get_workflow_handle(described.id, run_id=described.run_id, result_type=b.UndoWork)
        if described.status == WorkflowExecutionStatus.COMPLETED:
            work = await handle.result()
        else:
            started = (
                await anext(handle.fetch_history_events(page_size=1))
            ).workflow_execution_started_event_attributes
            (work,) = await self._temporal.data_converter.decode(started.input.payloads, [b.UndoWork])
        # After a termination in the first round, nothing says which writes the undo had come to.
        is_cut_short = has_ended(described) and described.status != WorkflowExecutionStatus.COMPLETED
        return UndoJob(
            id=described.id,
            status="ended" if has_ended(described) else "waiting",
            total=progress.total,
            undone=progress.undone,
            left=await self._explained([each for each in (*work.todo, *work.left) if each.obstacle]),
            warnings=["Its workflow was ended from outside. Make a new plan to see what is left."] * is_cut_short,
        )

    async def _explained(self, left: list[b.RunWrites]) -> list[NotUndone]:
        """The workflow holds no user content, so the message of a failed undo is read from its run."""
        notes: dict[tuple[str, str], str] = {}
        for writes in [each for each in left if each.obstacle == "undo_failed"][:_MAX_RUNS_EXPLAINED]:
            with contextlib.suppress(SurefootError, KeyError):
                history = await self._shared.reader.read(writes.run)
                notes[writes.run, writes.calls[0]] = history.mask().text(history.state.calls[writes.calls[0]].note)
        return [
            NotUndone(
                run=each.run,
                call=call,
                agent=each.agent,
                obstacle=each.obstacle,
                reason=f"{REASONS[each.obstacle]} {notes.get((each.run, call), '')}".strip(),
            )
            for each in left
            if each.obstacle
            for call in each.calls
        ]


def group(effects: list[PlannedUndo]) -> list[b.RunWrites]:
    """Join the neighbours that belong to one run. Once a run has many groups, its last takes its older writes too."""
    groups: list[b.RunWrites] = []
    latest: dict[str, b.RunWrites] = {}
    counts = Counter[str]()
    for effect in effects:
        last = latest.get(effect.run)
        after = [effect.later.run] if effect.later and effect.later.run != effect.run else []
        # A write that follows another run's write gets a group of its own, so that it keeps its place in the order.
        has_many = counts[effect.run] >= _MAX_GROUPS_OF_A_RUN
        is_near = last is not None and (last is groups[-1] or has_many) and not after
        if last and is_near and last.obstacle == effect.obstacle and len(last.calls) < MAX_UNDOS_AT_ONCE:
            last.calls.append(effect.call)
            continue
        writes = b.RunWrites(
            run=effect.run, agent=effect.agent, calls=[effect.call], after=after, obstacle=effect.obstacle
        )
        groups.append(writes)
        latest[effect.run] = writes
        counts[effect.run] += 1
    return groups
