"""The activities by which a parent rolls its children back. They do what a person's `rollback` does."""

import asyncio
import contextlib

from temporalio import activity

from surefoot.activities.supervision import heartbeating, interruptible
from surefoot.client.changes import changes
from surefoot.client.descendants import read_child, read_with_all_calls, update_from_children
from surefoot.client.reader import NEWEST, Reader
from surefoot.client.sender import Sender
from surefoot.client.workers import STALLED_SECONDS, lacks_worker, missing_workers_below, no_worker
from surefoot.core import messages as m
from surefoot.core.effects import to_undo
from surefoot.core.entries import RollbackAsked, RollbackEnded, Status
from surefoot.core.errors import RunNotFound, SurefootError
from surefoot.core.masking import describe_call
from surefoot.core.memo import short_goal
from surefoot.core.request import agent_of, run_of
from surefoot.core.signals import RollbackSignal
from surefoot.storage import WorkerNotReady


@activity.defn(name=m.INSPECT_CHILDREN)
async def inspect_children(query: m.ChildrenQuery) -> m.ChildrenReport:
    with heartbeating():
        return await interruptible(_inspect(query), 3600)


@activity.defn(name=m.ROLL_BACK_CHILD)
async def roll_back_child(watch: m.ChildRollbackRequest) -> m.ChildRollbackStatus:
    """Ends when the child has closed, has no worker, or has open asks other than the known ones."""
    with heartbeating():
        try:
            return await interruptible(_until_served(watch) if watch.until_served else _see(watch), 86400)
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
    latest = (await reader.chain(run))[-1]
    if await lacks_worker(activity.client(), latest):
        return agent_of(latest.task_queue)
    return next(iter(await missing_workers_below(activity.client(), latest.id)), None)


async def _until_served(watch: m.ChildRollbackRequest) -> m.ChildRollbackStatus:
    reader = Reader(activity.client())
    async with changes(activity.client(), (await reader.chain(watch.run))[-1].id) as changed:
        while await _missing_worker(reader, watch.run):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed(), 10 * STALLED_SECONDS)
    return m.ChildRollbackStatus()


async def _see(watch: m.ChildRollbackRequest) -> m.ChildRollbackStatus:
    temporal = activity.client()
    reader = Reader(temporal)
    if watch.since is not None:
        parent = (await reader.read(watch.run, NEWEST)).state.request.parent
        if parent is None or run_of(parent.workflow) != watch.parent:
            raise RunNotFound(f"The sub-agent's run has been deleted, and another run now has its id, {watch.run!r}.")
    # Asking twice would answer "try that undo again?" for the person, so a retry of this activity must not.
    if watch.since is not None and not await _asked(reader, watch.run, watch.since):
        await Sender(temporal, reader).send(watch.run, "rollback", by=watch.parent)
    async with changes(temporal, (await reader.chain(watch.run))[-1].id) as changed:
        while (reading := await reader.read(watch.run, NEWEST)).open:
            asks = reading.state.all_asks(reading.workflow, short_goal(reading.state))
            if asks and not reading.queued and [each.ask.id for each in asks] != watch.known:
                return m.ChildRollbackStatus(asks=asks)
            while True:
                if agent := await _missing_worker(reader, watch.run):
                    # `standing` and `halted` keep a parent on an older worker from taking this for success.
                    return m.ChildRollbackStatus(standing=[no_worker(agent)], halted=True, no_worker=True)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(changed(), STALLED_SECONDS)
                    break
    halted = any(isinstance(entry, RollbackEnded) and entry.halted for entry in reading.entries)
    if reading.state.compacted:
        reading = await read_with_all_calls(reader, watch.run)
    await update_from_children(reader, reading)
    standing = [describe_call(reading.state, call) for call in to_undo(reading.state, [None])]
    return m.ChildRollbackStatus(standing=standing, halted=halted)


async def _asked(reader: Reader, run: str, since: float) -> bool:
    reading = await reader.read(run, NEWEST)
    recorded = (entry for entry in reading.entries if isinstance(entry, RollbackAsked) and entry.at >= since)
    queued = (signal for signal in reading.queued if isinstance(signal, RollbackSignal))
    return any(each.to is None for each in recorded) or any(each.to is None for each in queued)
