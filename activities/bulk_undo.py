"""The activity of `surefoot undo`. It sends each run the `undo` signal, and watches until the run has dealt with it."""

import asyncio
import contextlib
import time

from temporalio import activity

from surefoot.activities.supervision import heartbeating, interruptible
from surefoot.client.changes import Changes
from surefoot.client.descendants import is_child
from surefoot.client.reader import NEWEST, Reader, RunHistory
from surefoot.client.sender import Sender
from surefoot.client.workers import STALLED_SECONDS, count_workers, lacks_worker
from surefoot.core.bulk_undo import UNDO_BATCH, Obstacle, RunWrites, UndoBatch
from surefoot.core.errors import SurefootError
from surefoot.core.names import agent_of, run_of, scope_of
from surefoot.core.signals import UndoSignal
from surefoot.core.state import State

_SECONDS_FOR_A_RUN = 120


@activity.defn(name=UNDO_BATCH)
async def undo_batch(batch: UndoBatch) -> list[RunWrites]:
    """Returns the writes that are still in effect. This is safe to repeat, because a run undoes a write only once."""
    with heartbeating():
        return await interruptible(_Batch(batch).run(), 86400)


class _Batch:
    def __init__(self, batch: UndoBatch) -> None:
        self._batch = batch
        self._temporal = activity.client()
        self._reader = Reader(self._temporal)
        self._sender = Sender(self._temporal, self._reader)

    async def run(self) -> list[RunWrites]:
        batch, remaining = self._batch, []
        queue = activity.info().task_queue
        agents = {each.agent for each in batch.writes} - {agent_of(queue)}
        # A signal to a run with no worker would wait there, and such runs would later undo their writes in any order.
        workers = await count_workers(self._temporal, scope_of(queue), agents) if agents else {}
        batch.unserved.extend(agent for agent in agents if not workers.get(agent))
        for writes in batch.writes:
            obstacle = batch.obstacle_to(writes)
            try:
                left = [_left(writes, obstacle)] if obstacle else await self._undo(writes)
            except SurefootError:
                left = [_left(writes, "unreadable")]
            for each in left:
                batch.note(each)
            remaining += left
        return remaining

    async def _undo(self, writes: RunWrites) -> list[RunWrites]:
        history = await self._reader.read(writes.run, NEWEST)
        seconds = 0 if writes.sent else _SECONDS_FOR_A_RUN
        if activity.info().attempt > 1 and (_is_undoing(history, writes) or _has_failed(history.state, writes)):
            writes = writes.model_copy(update={"sent": True})
        if not writes.sent and (calls := _in_effect(history.state, writes)):
            if (await self._sender.send(writes.run, "undo", calls=calls, by=self._batch.by)).status == "ignored":
                return [_left(writes, "refused", calls)]
            writes = writes.model_copy(update={"sent": True})
        obstacle = await self._watch(writes, seconds) if writes.sent else None
        # The newest checkpoint of a guard may leave the calls out, so read the whole run then.
        history = await self._reader.read(writes.run, NEWEST)
        if history.state.archive.effects:
            history = await self._reader.read(writes.run)
        calls = _in_effect(history.state, writes)
        if calls != writes.calls:
            with contextlib.suppress(SurefootError):
                await self._tell_ancestors(history.state)
        if not calls:
            return []
        if obstacle:
            return [_left(writes, obstacle, calls)]
        if _has_failed(history.state, writes):
            older = [_left(writes, "newer_failed", calls[1:])] if calls[1:] else []
            return [_left(writes, "undo_failed", calls[:1]), *older]
        return [_left(writes, "refused" if calls[0] in history.state.calls else "unreadable", calls)]

    async def _watch(self, writes: RunWrites, seconds: float) -> Obstacle | None:
        """Returns None once the run has dealt with the signal."""
        deadline = time.monotonic() + seconds
        latest = await self._reader.newest(writes.run)
        async with Changes(self._temporal, latest.id, since=latest) as changes:
            while _is_undoing(history := await self._reader.read(writes.run, NEWEST), writes):
                if _waits_for_person(history):
                    return "needs_person"
                if await lacks_worker(self._temporal, await self._reader.newest(writes.run)):
                    return "no_worker"
                if time.monotonic() >= deadline:
                    return "slow"
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changes.progress(), STALLED_SECONDS)
        return None

    async def _tell_ancestors(self, child: State) -> None:
        """Tell each parent's model that writes of its sub-agent have been undone."""
        while child.request.parent:
            parent = (await self._reader.read(run_of(child.request.parent.workflow), NEWEST)).state
            if not is_child(child, parent.run, parent.started_at):
                return
            calls = [call.id for call in parent.written() if child.run in call.children]
            if untold := [name for name in calls if name not in parent.unseen_undos]:
                await self._sender.send(parent.run, "undo", calls=untold, by=self._batch.by)
            child = parent


def _left(writes: RunWrites, obstacle: Obstacle, calls: list[str] | None = None) -> RunWrites:
    return writes.model_copy(update={"obstacle": obstacle, "calls": calls or writes.calls})


def _in_effect(state: State, writes: RunWrites) -> list[str]:
    return [name for name in writes.calls if name not in state.calls or state.calls[name].in_effect]


def _has_failed(state: State, writes: RunWrites) -> bool:
    """Whether the undo of the newest write that is still in effect has failed."""
    newest = _in_effect(state, writes)[:1]
    return any(name in state.calls and state.calls[name].effect == "undo_failed" for name in newest)


def _is_undoing(history: RunHistory, writes: RunWrites) -> bool:
    queued = (name for signal in history.queued if isinstance(signal, UndoSignal) for name in signal.calls)
    return not set(writes.calls).isdisjoint([*history.state.undos, *queued])


def _waits_for_person(history: RunHistory) -> bool:
    """An open run can have asks that do not hold up the undo, such as the approval of another call."""
    state = history.state
    blocking = (ask for ask in state.asks.values() if ask.call in state.undos or (state.outcome and ask.call))
    return any(blocking) and not history.queued
