"""The workflow of `surefoot undo`. It asks one run after another, so that writes are undone newest first."""

import contextlib
import math
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from surefoot.core import bulk_undo as b

# Each batch adds seven events, so a plan of any length stays far below Temporal's limit of 51,200.
_MAX_BATCHES = 1000
_MAX_PAUSE_SECONDS = 300
_MAX_ROUNDS = 300  # About a day.


@workflow.defn(name=b.UNDO_WORKFLOW, sandboxed=False)
class UndoWorkflow:
    def __init__(self) -> None:
        self._stopped = False

    @workflow.run
    async def run(self, work: b.UndoWork) -> b.UndoWork:
        if work.rounds:
            with contextlib.suppress(TimeoutError):
                pause = min(2 ** (work.rounds - 1), _MAX_PAUSE_SECONDS)
                await workflow.wait_condition(lambda: self._stopped, timeout=pause, timeout_summary="Look again")
        remaining = await self._round(work)
        again = not self._stopped and work.rounds < _MAX_ROUNDS
        todo = [each for each in remaining if again and each.obstacle in b.TEMPORARY]
        left = [each for each in remaining if not (again and each.obstacle in b.TEMPORARY)]
        work = b.UndoWork(by=work.by, todo=todo, left=work.left + left, rounds=work.rounds + 1)
        if todo:
            workflow.continue_as_new(work, memo={b.PROGRESS: workflow.memo_value(b.PROGRESS)})
        return work

    @workflow.signal(name=b.STOP_UNDO)
    def stop(self) -> None:
        self._stopped = True

    async def _round(self, work: b.UndoWork) -> list[b.RunWrites]:
        """Returns the writes that are still in effect."""
        progress = workflow.memo_value(b.PROGRESS, type_hint=b.UndoProgress)
        known = b.UndoBatch(by=work.by, writes=[], held={}, unserved=[])
        remaining: list[b.RunWrites] = []
        size = math.ceil(len(work.todo) / _MAX_BATCHES) or 1
        for start in range(0, len(work.todo), size):
            writes = work.todo[start : start + size]
            if self._stopped:
                remaining += [each if each.sent else each.model_copy(update={"obstacle": "stopped"}) for each in writes]
                continue
            held = {run: known.held[run] for each in writes for run in (each.run, *each.after) if run in known.held}
            left = await _undo(known.model_copy(update={"writes": writes, "held": held}))
            for each in left:
                known.note(each)
            remaining += left
            if undone := b.count(writes) - b.count(left):
                progress = progress.model_copy(update={"undone": progress.undone + undone})
                workflow.upsert_memo({b.PROGRESS: progress})
        return remaining


async def _undo(batch: b.UndoBatch) -> list[b.RunWrites]:
    try:
        left: list[b.RunWrites] = await workflow.execute_activity(
            b.UNDO_BATCH,
            batch,
            result_type=list[b.RunWrites],
            start_to_close_timeout=timedelta(days=1),
            heartbeat_timeout=timedelta(seconds=15),
            retry_policy=RetryPolicy(maximum_attempts=20, maximum_interval=timedelta(seconds=30)),
        )
    except ActivityError:
        if workflow.cancellation_reason() is not None:
            raise
        return [each.model_copy(update={"obstacle": "slow"}) for each in batch.writes]
    return left
