"""Selects writes across runs, for an undo."""

from collections.abc import AsyncGenerator
from datetime import datetime

from surefoot.client.audit import AuditRecord, replayed_audit
from surefoot.client.internals import ClientInternals
from surefoot.client.later_writes import Write
from surefoot.client.reader import NEWEST, Reader
from surefoot.core.filters import Filters
from surefoot.core.request import run_of
from surefoot.core.state import State


async def matching_writes(shared: ClientInternals, filters: Filters) -> dict[str, set[str]]:
    """The calls that match, by run. A sub-agent writes because its parent told it to, so `agent` matches either."""
    filters, found = shared.restriction.narrow(filters), dict[str, set[str]]()
    async for record, state in _writes(shared, shared.reader, filters):
        while filters.agent not in (None, state.agent) and state.request.parent:
            state = (await shared.reader.read(run_of(state.request.parent.workflow), NEWEST)).state
        if filters.agent in (None, state.agent):
            found.setdefault(record.run, set()).add(record.call)
    return found


async def writes_since(shared: ClientInternals, tool: str, since: datetime) -> list[Write]:
    """The tool's writes that are in effect, whoever owns them. Two users can change the same thing."""
    return [
        Write(**record.model_dump(include=set(Write.model_fields) - {"tenant"}), tenant=state.request.tenant)
        async for record, state in _writes(shared, Reader(shared.temporal), Filters(tool=tool, since=since))
        if record.call in state.calls and state.calls[record.call].in_effect
    ]


async def _writes(
    shared: ClientInternals, reader: Reader, filters: Filters
) -> AsyncGenerator[tuple[AuditRecord, State]]:
    async for record in replayed_audit(
        shared.temporal, reader, shared.scope, filters.model_copy(update={"agent": None})
    ):
        if record.action == "do" and filters.tool in (None, record.tool) and filters.user in (None, record.user):
            state = (await reader.read(record.run)).state
            if filters.tenant in (None, state.request.tenant):
                yield record, state
