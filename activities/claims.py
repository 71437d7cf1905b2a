"""Reading another run's claim. It goes by the claim's history, so the holder's worker need not be up."""

import asyncio
import contextlib
import time

from temporalio import activity
from temporalio.service import RPCError, RPCStatusCode

from surefoot.activities.supervision import heartbeating, interruptible
from surefoot.core import messages as m
from surefoot.core.entries import Claim

# A write that is under way is usually over in moments, and then there is more to tell than "under way".
_PATIENCE = 10.0
_KEPT = ("done", "unconfirmed")
_FREE = m.ClaimStatus(run="", call="", keep=0, state="released")


@activity.defn(name=m.READ_CLAIM)
async def read_claim(claim: Claim) -> m.ClaimStatus:
    with heartbeating():
        return await interruptible(_watch(claim.workflow), _PATIENCE * 2.5)


async def _watch(name: str) -> m.ClaimStatus:
    until = time.monotonic() + _PATIENCE
    while (holding := await _read(name)).state == "running" and time.monotonic() < until:
        await asyncio.sleep(0.25)
    return holding


async def _read(name: str) -> m.ClaimStatus:
    client = activity.client()
    try:
        described = await client.get_workflow_handle(name).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return _FREE
        raise
    if described.close_time:
        return _FREE
    handle = client.get_workflow_handle(name, run_id=described.run_id)
    holding, done_at = _FREE, None
    async for event in handle.fetch_history_events():
        payloads = (
            event.workflow_execution_started_event_attributes.input.payloads
            or event.workflow_execution_signaled_event_attributes.input.payloads
        )
        if payloads:
            (holding,) = await client.data_converter.decode(payloads, [m.ClaimStatus])
            done_at = done_at or (event.event_time.ToMilliseconds() / 1000 if holding.state in _KEPT else None)
    if holding.state == "released" or (done_at and time.time() > done_at + holding.keep):
        # It is over, and only waits for a worker to close it.
        with contextlib.suppress(RPCError):
            await handle.terminate(reason="Released by its holder, or expired")
        return _FREE
    return holding.model_copy(update={"execution": described.run_id})
