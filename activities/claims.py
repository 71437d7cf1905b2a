"""Reads who holds a `once` key. It reads the claim's history, so the holder's worker need not be running."""

import asyncio
import contextlib
import time

from temporalio import activity
from temporalio.service import RPCError, RPCStatusCode

from surefoot.activities.supervision import heartbeating, interruptible
from surefoot.client.claims import FREE, claim_status
from surefoot.core import messages as m
from surefoot.core.calls import Claim

# A running write usually ends soon, so wait a little in order to report its outcome.
_WAIT_SECONDS = 10.0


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
            return FREE
        raise
    if described.close_time:
        return FREE
    handle = client.get_workflow_handle(name, run_id=described.run_id)
    status, ends_at = await claim_status(client, name, described.run_id)
    if status.state == "released" or (ends_at and time.time() > ends_at):
        # The claim has ended, but no worker has closed its workflow. Close it so that the key is free.
        with contextlib.suppress(RPCError):
            await handle.terminate(reason="Released by its holder, or expired")
        return FREE
    return status.model_copy(update={"execution": described.run_id})
