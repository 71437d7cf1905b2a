"""The activities that roll back a run's sub-agents. They send the same signal as `surefoot rollback`."""

import asyncio
import contextlib

from temporalio import activity

from surefoot.activities.supervision import heartbeating, interruptible
from surefoot.client.changes import Changes
from surefoot.client.descendants import read_child, read_with_all_calls, update_from_children
from surefoot.client.reader import NEWEST, Reader
from surefoot.client.sender import Sender
from surefoot.client.workers import STALLED_SECONDS, lacks_worker, missing_workers_below, no_worker
from surefoot.core import messages as m
from surefoot.core.effects import to_undo
from surefoot.core.entries import RollbackAsked, RollbackEnded
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.masking import describe_call
from surefoot.core.memo import short_goal
from surefoot.core.names import agent_of, run_of
from surefoot.core.run_outcomes import Status
from surefoot.core.signals import RollbackSignal
from surefoot.storage import WorkerNotReady


@activity.defn(name=m.INSPECT_CHILDREN)
async def inspect_children(query: m.ChildrenQuery) -> m.ChildrenReport:
    with heartbeating():
        return await interruptible(_inspect(query), 3600)


@activity.defn(name=m.ROLL_BACK_CHILD)
async def roll_back_child(request: m.ChildRollbackRequest) -> m.ChildRollbackStatus:
    """Returns when the child has closed, has no worker, or has an open ask that the parent does not know yet."""
    with heartbeating():
        try:
            return await interruptible(_until_served(request) if request.until_served else _roll_back(request), 86400)
        except WorkerNotReady:
            raise
        except SurefootError as error:  # Its history is deleted or does not replay, and a retry would not help.
            return m.ChildRollbackStatus(standing=[str(error)], halted=True)


async def _inspect(query: m.ChildrenQuery) -> m.ChildrenReport:
    reader = Reader(activity.client())
    need_rollback: dict[str, Status] = {}
    clean: dict[str, Status] = {}
    for run in query.runs:
        if child := await read_child(
            reader, run, query.parent, query.parent_started_at, was_undone=run in query.undone
        ):
            (need_rollback if child.needs_rollback else clean)[run] = child.status
    return m.ChildrenReport(need_rollback=need_rollback, clean=clean)


async def _missing_worker(reader: Reader, run: str) -> str | None:
    latest = await reader.newest(run)
    if await lacks_worker(activity.client(), latest):
        return agent_of(latest.task_queue)
    return next(iter(await missing_workers_below(activity.client(), latest.id)), None)


async def _until_served(request: m.ChildRollbackRequest) -> m.ChildRollbackStatus:
    reader = Reader(activity.client())
    latest = await reader.newest(request.run)
    async with Changes(activity.client(), latest.id, since=latest) as changes:
        while await _missing_worker(reader, request.run):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changes.progress(), 10 * STALLED_SECONDS)
    return m.ChildRollbackStatus()


async def _roll_back(request: m.ChildRollbackRequest) -> m.ChildRollbackStatus:
    temporal = activity.client()
    reader = Reader(temporal)
    if request.since is not None:
        parent = (await reader.read(request.run, NEWEST)).state.request.parent
        if parent is None or run_of(parent.workflow) != request.parent:
            raise RunNotFound(f"The sub-agent's run has been deleted, and another run now has its id, {request.run!r}.")
    # Send the signal only once. A second one would answer an open "retry this undo?" ask in the person's place.
    if request.since is not None and not await _rollback_requested(reader, request.run, request.since):
        await Sender(temporal, reader).send(request.run, "rollback", by=request.parent)
    latest = await reader.newest(request.run)
    async with Changes(temporal, latest.id, since=latest) as changes:
        while (history := await reader.read(request.run, NEWEST)).open:
            asks = history.state.all_asks(history.workflow, short_goal(history.state))
            if asks and not history.queued and [each.ask.id for each in asks] != request.known:
                return m.ChildRollbackStatus(asks=asks)
            while True:
                if agent := await _missing_worker(reader, request.run):
                    # A parent on an older worker ignores `no_worker`, so `standing` and `halted` must show the failure.
                    return m.ChildRollbackStatus(standing=[no_worker(agent)], halted=True, no_worker=True)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changes.progress(), STALLED_SECONDS)
                    break
    halted = any(isinstance(entry, RollbackEnded) and entry.halted for entry in history.entries)
    if history.state.compacted:
        history = await read_with_all_calls(reader, request.run)
    await update_from_children(reader, history)
    standing = [describe_call(history.state, call) for call in to_undo(history.state, [None])]
    return m.ChildRollbackStatus(standing=standing, halted=halted)


async def _rollback_requested(reader: Reader, run: str, since: float) -> bool:
    history = await reader.read(run, NEWEST)
    recorded = (entry for entry in history.entries if isinstance(entry, RollbackAsked) and entry.at >= since)
    queued = (signal for signal in history.queued if isinstance(signal, RollbackSignal))
    return any(each.to is None for each in recorded) or any(each.to is None for each in queued)
