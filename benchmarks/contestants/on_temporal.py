"""What Surefoot's worker does for itself, given to the floor and the Temporal peers too.

That is: no sandbox, eager start, a short wait for a dead worker's sticky queue, and heartbeats with the same timeout.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks import job

TIMEOUT = timedelta(seconds=60)
HEARTBEAT = timedelta(seconds=8)
AT_MOST_ONCE = RetryPolicy(maximum_attempts=1)


async def read(number: int, size: int) -> str:
    """Read a page."""
    return job.page(number, size)


async def write(run: str, number: int, size: int) -> str:
    """Write an entry in the ledger."""
    posting = asyncio.create_task(job.post(run, number, size))
    while not (await asyncio.wait([posting], timeout=2))[0]:
        activity.heartbeat()
    return posting.result()


async def write_other(run: str, number: int, size: int) -> str:
    """Write an entry in the other ledger."""
    return await write(run, number, size)


@contextlib.asynccontextmanager
async def serve(
    workflow: Any, activities: Sequence[Any] = (), plugins: Sequence[Any] = (), **options: Any
) -> AsyncIterator[job.Play]:
    client = await Client.connect(os.environ["BENCH_TEMPORAL"], plugins=plugins)
    queue = os.environ["BENCH_CONTESTANT"]

    async def play(run: str, goal: str | None) -> str:
        if goal is None:
            return str(await client.get_workflow_handle(run).result())
        return str(
            await client.execute_workflow(workflow.run, goal, id=run, task_queue=queue, request_eager_start=True)
        )

    async with Worker(
        client,
        task_queue=queue,
        workflows=[workflow],
        activities=activities,
        workflow_runner=UnsandboxedWorkflowRunner(),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        max_heartbeat_throttle_interval=timedelta(seconds=2),
        **options,
    ):
        yield play
