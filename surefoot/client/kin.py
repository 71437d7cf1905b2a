"""The activity by which a parent has a child roll back. It does what a person's `rollback` does, through a client."""

from temporalio import activity

from surefoot.activities.supervision import heartbeating, interruptible
from surefoot.client.changes import changes
from surefoot.client.reader import NEWEST, Reader
from surefoot.client.sender import Sender
from surefoot.contracts import messages as m
from surefoot.contracts.effects import to_undo
from surefoot.contracts.entries import RollbackAsked, RollbackEnded
from surefoot.contracts.masking import shown
from surefoot.contracts.memo import short_goal
from surefoot.contracts.signals import Rollback


@activity.defn(name=m.ROLL_BACK_CHILD)
async def roll_back_child(watch: m.Watch) -> m.Sighting:
    """Ends when the child has closed, or when its open asks are no longer the known ones."""
    with heartbeating():
        return await interruptible(_see(watch), 86400)


async def _see(watch: m.Watch) -> m.Sighting:
    temporal = activity.client()
    reader = Reader(temporal)
    # Asking twice would answer "try that undo again?" for the person, so a retry of this activity must not.
    if watch.since is not None and not await _asked(reader, watch.run, watch.since):
        await Sender(temporal, reader).send(watch.run, "rollback", by=watch.parent)
    async with changes(temporal, (await reader.chain(watch.run))[-1].id) as changed:
        while (reading := await reader.read(watch.run, NEWEST)).open:
            asks = reading.state.all_asks(reading.workflow, short_goal(reading.state))
            if asks and not reading.queued and [each.ask.id for each in asks] != watch.known:
                return m.Sighting(asks=asks)
            await changed()
    standing = [shown(reading.state, call) for call in to_undo(reading.state, [None])]
    halted = any(isinstance(entry, RollbackEnded) and entry.halted for entry in reading.entries)
    return m.Sighting(standing=standing, halted=halted)


async def _asked(reader: Reader, run: str, since: float) -> bool:
    reading = await reader.read(run, NEWEST)
    recorded = (entry for entry in reading.entries if isinstance(entry, RollbackAsked) and entry.at >= since)
    queued = (signal for signal in reading.queued if isinstance(signal, Rollback))
    return any(each.to is None for each in recorded) or any(each.to is None for each in queued)
