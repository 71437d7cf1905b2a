"""Resumes many runs, as after an outage of the model."""

import asyncio
from collections.abc import Awaitable, Callable

from surefoot.client.internals import ClientInternals
from surefoot.client.reader import NEWEST
from surefoot.client.requests import refuse_empty
from surefoot.client.views import Receipt
from surefoot.core.errors import SurefootError, TemporalUnavailable
from surefoot.core.filters import Filters, RunFilters

_AT_ONCE = 8


async def resume_matching(
    shared: ClientInternals, filters: Filters, stop_reason: str, resume: Callable[[str], Awaitable[Receipt]]
) -> dict[str, Receipt]:
    """One run that cannot be resumed does not stop the others. Its receipt says why."""
    refuse_empty(dict(filters) | {"stop_reason": stop_reason})
    with shared.rpc_errors():
        found = await shared.fleet.runs_page(RunFilters(**dict(filters), stop_reason=stop_reason), limit=None)
    runs = [run.id for run in found.logged()]
    slots = asyncio.Semaphore(_AT_ONCE)

    async def receipt(run: str) -> Receipt | None:
        async with slots:
            try:
                # A sub-agent has already reported its failure, so only its parent can go on.
                return None if (await shared.read(run, NEWEST)).state.request.parent else await resume(run)
            except TemporalUnavailable:
                raise
            except SurefootError as error:
                return Receipt(status="ignored", reason=str(error))

    receipts = await asyncio.gather(*map(receipt, runs))
    return {run: each for run, each in zip(runs, receipts, strict=True) if each}
