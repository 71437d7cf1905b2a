"""Selects from the record the writes that an undo concerns."""

import contextlib

from surefoot.client.audit import AuditRecord, AuditRows
from surefoot.client.internals import ClientInternals
from surefoot.core.errors import RunNotFound
from surefoot.core.filters import Filters
from surefoot.core.names import run_of


async def matching_writes(shared: ClientInternals, filters: Filters) -> tuple[dict[str, set[str]], dict[str, str]]:
    """The matching calls of each run, newest run first, and the runs that cannot be read, each with the reason.

    A sub-agent has its own name and version, but it writes because its parent told it to. So `agent` and `version`
    also match the writes below a matching run.
    """
    page = await shared.fleet.writes_in_effect(filters.model_copy(update={"agent": None, "version": None}))
    lineage, found = _Lineage(shared, filters), dict[str, set[str]]()
    for write in page.items:
        if await lineage.matches(write):
            found.setdefault(write.run, set()).add(write.call)
    return found, page.unreadable


class _Lineage:
    def __init__(self, shared: ClientInternals, filters: Filters) -> None:
        self._reader = shared.reader
        self._filters = filters
        self._is_below_a_match: dict[str, bool] = {}

    async def matches(self, write: AuditRecord) -> bool:
        return self._is_match(write.agent, write.version) or (bool(write.parent) and await self._is_below(write.run))

    def _is_match(self, agent: str, version: str | None) -> bool:
        return self._filters.agent in (None, agent) and self._filters.version in (None, version)

    async def _is_below(self, run: str) -> bool:
        if run not in self._is_below_a_match:
            self._is_below_a_match[run] = False
            with contextlib.suppress(RunNotFound):
                self._is_below_a_match[run] = await self._has_matching_parent(run)
        return self._is_below_a_match[run]

    async def _has_matching_parent(self, run: str) -> bool:
        child = (await self._reader.read(run)).state
        if not child.request.parent:
            return False
        parent = await self._reader.read(run_of(child.request.parent.workflow))
        # A later turn of the parent can have another version, so take the version that started this sub-agent.
        then = AuditRows()
        for entry in parent.entries:
            if entry.at <= child.started_at or not then.version:
                then.add(entry)
        return self._is_match(parent.state.agent, then.version) or await self._is_below(parent.state.run)
