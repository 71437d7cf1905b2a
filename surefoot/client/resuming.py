"""Resumes many runs, as after an outage of the model."""

import asyncio
from collections.abc import Awaitable, Callable

from surefoot.client.internals import ClientInternals
from surefoot.client.views import Receipt
from surefoot.core.errors import SurefootError, TemporalUnavailable
from surefoot.core.filters import Filters

_AT_ONCE = 8


async def resume_matching(
    shared: ClientInternals, filters: Filters, stop_reason: str, resume: Callable[[str], Awaitable[Receipt]]
) -> dict[str, Receipt]:
    """One run that cannot be resumed does not stop the others. Its receipt says why."""
    refuse_empty(dict(filters) | {"stop_reason": stop_reason})
    shared.restriction.narrow(filters)
    if filters != Filters(agent=filters.agent):
        raise SurefootError("Only the filter `agent` selects runs to resume.")
    with shared.rpc_errors():
        found = (await shared.listing.runs_page(agent=filters.agent, limit=None)).logged()
    # A sub-agent has already reported its failure, so only its parent can go on.
    stopped = [(await shared.read(run.id)).state for run in found if run.stop_reason == stop_reason]
    runs = [state.run for state in stopped if not state.request.parent]
    slots = asyncio.Semaphore(_AT_ONCE)

    async def receipt(run: str) -> Receipt:
        async with slots:
            try:
                return await resume(run)
            except TemporalUnavailable:
                raise
            except SurefootError as error:
                return Receipt(status="ignored", reason=str(error))

    return dict(zip(runs, await asyncio.gather(*map(receipt, runs)), strict=True))


def refuse_empty(filters: dict[str, object]) -> None:
    """An empty value is usually a shell variable that was not set. It must not select more than was meant."""
    if empty := [name for name, value in filters.items() if isinstance(value, str) and not value.strip()]:
        raise SurefootError(f"The filter {empty[0]!r} is empty. Give it a value.")
