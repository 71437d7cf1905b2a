"""Reads who holds a `once` key. It reads the claim's history, so the holder's worker need not be running."""

import asyncio
import contextlib
import time

from temporalio import activity
from temporalio.service import RPCError, RPCStatusCode

from surefoot.activities.supervision import heartbeating, interruptible
from surefoot.core import messages as m
from surefoot.core.entries import Claim

# A running write usually ends soon, so wait a little in order to report its outcome.
_WAIT_SECONDS = 10.0
_KEPT = ("done", "unconfirmed")
_FREE = m.ClaimStatus(run="", call="", keep=0, state="released")


@activity.defn(name=m.READ_CLAIM)
async def read_claim(claim: Claim) -> m.ClaimStatus:
    with heartbeating():
        return await interruptible(_wait_for_outcome(claim.workflow), _WAIT_SECONDS * 2.5)


async def _wait_for_outcome(name: str) -> m.ClaimStatus:
    until = time.monotonic() + _WAIT_SECONDS
    while (status := await _read(name)).state == "running" and time.monotonic() < until:
        await asyncio.sleep(0.25)
    return status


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
    status, done_at = _FREE, None
    async for event in handle.fetch_history_events():
        payloads = (
            event.workflow_execution_started_event_attributes.input.payloads
            or event.workflow_execution_signaled_event_attributes.input.payloads
        )
        if payloads:
            (status,) = await client.data_converter.decode(payloads, [m.ClaimStatus])
            done_at = done_at or (event.event_time.ToMilliseconds() / 1000 if status.state in _KEPT else None)
    if status.state == "released" or (done_at and time.time() > done_at + status.keep):
        # The claim has ended, but no worker has closed its workflow. Close it so that the key is free.
        with contextlib.suppress(RPCError):
            await handle.terminate(reason="Released by its holder, or expired")
        return _FREE
    return status.model_copy(update={"execution": described.run_id})
