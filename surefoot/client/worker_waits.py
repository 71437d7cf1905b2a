"""Marks the runs of a list that wait for a worker. Only Temporal knows that, because no worker can record it."""

import asyncio

from temporalio.client import Client as Temporal

from surefoot.client.chain import describe, has_ended
from surefoot.client.reader import Reader
from surefoot.client.views import RunSummary
from surefoot.client.workers import is_stalled
from surefoot.core.errors import SurefootError

CHECKED_RUNS = 50
"""A list says of this many running runs whether they wait for a worker, because each costs a request to Temporal."""


async def with_worker_waits(temporal: Temporal, reader: Reader, runs: list[RunSummary]) -> list[RunSummary]:
    async def waits(run: str) -> str | None:
        try:
            # Most open runs were never reopened, and one request then finds their workflow.
            first = await describe(temporal, run)
            return run if is_stalled(first if first and not has_ended(first) else await reader.newest(run)) else None
        except SurefootError:
            return None

    still_open = [run.id for run in runs if run.closed_at is None][:CHECKED_RUNS]
    waiting = set(await asyncio.gather(*map(waits, still_open)))
    return [run.model_copy(update={"waits_for_worker": run.id in waiting}) for run in runs]
