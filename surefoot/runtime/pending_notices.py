"""Lets a worker send the notices that it has just started before it exits. `surefoot run` exits very soon."""

import asyncio
import contextlib
import time
from collections.abc import Collection

from temporalio.client import Client as Temporal
from temporalio.service import RPCError

from surefoot.client.chain import describe
from surefoot.core.notices import BUSY
from surefoot.workflows.run.notices import StartedNotice, started_notices

PATIENCE = 10.0
_RECENT = 60.0


async def wait_for_notices(temporal: Temporal, queues: Collection[str]) -> None:
    """Wait until each channel has been tried once. What is left is sent by the agent's next worker."""
    recent = [each for each in started_notices.copy() if each.queue in queues and time.time() - each.at < _RECENT]
    with contextlib.suppress(TimeoutError, RPCError):
        async with asyncio.timeout(PATIENCE):
            for notice in recent:
                while not await _tried(temporal, notice):
                    await asyncio.sleep(0.05)


async def _tried(temporal: Temporal, notice: StartedNotice) -> bool:
    if (described := await describe(temporal, notice.workflow)) is None:
        # It is still being started, unless it has been erased with its run.
        return await describe(temporal, notice.parent) is None
    raw = described.raw_description
    # A child has only its first event until its parent has been told that it started.
    unread = described.history_length < 3 or raw.HasField("pending_workflow_task")
    untried = any(
        not each.HasField("last_failure") or each.last_failure.application_failure_info.type == BUSY
        for each in raw.pending_activities
    )
    return described.close_time is not None or not (unread or untried)
