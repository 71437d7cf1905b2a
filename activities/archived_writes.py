"""Reads the writes that a guard's checkpoint left out, from the run's earlier histories, for a rollback."""

from temporalio import activity

from surefoot.activities.supervision import heartbeating, interruptible
from surefoot.client.reader import Reader
from surefoot.core.entries import Restored
from surefoot.core.messages import RESTORE_WRITES
from surefoot.core.state import Archive


@activity.defn(name=RESTORE_WRITES)
async def restore_writes(archive: Archive) -> Restored:
    with heartbeating():
        history = await interruptible(Reader(activity.client()).read(activity.info().workflow_id or ""), 3600)
    calls = (history.state.calls[name] for name in archive.effects if name in history.state.calls)
    saved = [call.model_dump(mode="json", exclude_defaults=True) for call in calls]
    return Restored(calls=saved, order=history.state.effects)
