"""What Temporal knows about a run before any worker records it: that the run has changed, or waits for a worker."""

import asyncio
import time
from collections.abc import AsyncGenerator

from temporalio.client import Client as Temporal

from surefoot.client.chain import describe, has_ended
from surefoot.client.reader import Reader
from surefoot.client.views import RunSummary
from surefoot.client.workers import is_stalled
from surefoot.core.errors import SurefootError
from surefoot.core.request import next_workflow

POLL_SECONDS = 1.0
CHECKED_RUNS = 50
"""A list says of this many running runs whether they wait for a worker, because each costs a request to Temporal."""


async def run_changes(temporal: Temporal, workflow: str) -> AsyncGenerator[None]:
    """Yield now, and after each change: a history event, a tool's progress, a wait for a worker, or a reopening."""
    seen: object = None
    while True:
        began = time.monotonic()
        described = await describe(temporal, workflow)
        if (described is None or has_ended(described)) and await describe(temporal, next_workflow(workflow)):
            workflow = next_workflow(workflow)
            continue
        mark: list[object] = [workflow]
        if described:
            raw = described.raw_description
            # A signal that arrives while a workflow task is open adds no event yet, but it is a state transition.
            mark += [described.run_id, raw.workflow_execution_info.state_transition_count, is_stalled(described)]
            mark += [described.history_length, *(each.heartbeat_details for each in raw.pending_activities)]
        if mark != seen:
            seen = mark
            yield
        await asyncio.sleep(max(POLL_SECONDS, 4 * (time.monotonic() - began)))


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
