"""A worker's part in standing approvals. If the database fails, nothing is covered, so a person is asked."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from temporalio import activity

from surefoot.activities.controls.pauses import Pauses
from surefoot.activities.failures import failure
from surefoot.activities.supervision import heartbeating, in_thread
from surefoot.core import messages as m
from surefoot.core.calls import Failure, ToolResult
from surefoot.core.errors import SurefootError
from surefoot.core.standing import Grant, StandingQuery
from surefoot.storage.controls.standing import StandingTable

T = TypeVar("T")

_DATABASE_SECONDS = 10.0


@dataclass(frozen=True)
class Standing:
    table: StandingTable
    pauses: Pauses

    @activity.defn(name=m.GRANT_STANDING)
    async def grant(self, grant: Grant) -> m.Report:
        with heartbeating():
            return m.Report(failure=await self._try(lambda: self.table.add(grant), shared=True))

    @activity.defn(name=m.FIND_STANDING)
    async def find(self, call: StandingQuery) -> m.Report:
        with heartbeating():
            found = await self._try(lambda: self.table.find(call), shared=False)
        if isinstance(found, Failure):
            return m.Report(failure=found)
        return m.Report(result=ToolResult(value=found and {"id": found.id, "by": found.by}))

    async def use(self, id: str, call_key: str) -> str | None:
        """Count the call against the standing approval, or say why that no longer covers the call."""
        ended = await self._try(lambda: self.table.use(id, call_key), shared=True)
        if isinstance(ended, Failure):
            return f"The standing approval {id} cannot be read. {ended.message}"
        return ended and f"The standing approval {id} is {ended}."

    async def _try(self, work: Callable[[], T], *, shared: bool) -> T | Failure:
        """With `shared`, first make sure that this database is the one that all workers and clients must use."""
        try:
            async with asyncio.timeout(_DATABASE_SECONDS):
                if shared:
                    await self.pauses.require_registered()
                return await in_thread(work)
        except (SurefootError, TimeoutError) as error:
            return failure("unavailable", str(error) or "The database did not answer in time.")
