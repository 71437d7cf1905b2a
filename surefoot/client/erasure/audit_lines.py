"""The audit records that remain after an erasure. They name no user and no run, and hold no arguments."""

import asyncio
from datetime import datetime

from pydantic import TypeAdapter

from surefoot.client.audit import AuditRecord, records
from surefoot.client.erasure.plan import Plan
from surefoot.client.internals import ClientInternals
from surefoot.client.reader import RunHistory
from surefoot.core.filters import Filters
from surefoot.core.messages import ERASED
from surefoot.core.restriction import RunOwner
from surefoot.storage.erasures import ErasureRows
from surefoot.storage.payloads import store_of

_KEPT = {"time", "agent", "version", "call", "action", "tool", "outcome", "verified", "verdict", "environment"}
# The run's id is left out too, because an id often names its user.
_BLANK = {"run": ERASED, "arguments": {}} | dict.fromkeys(("parent", "asked_by", "user", "role", "environment"))
_LINES = TypeAdapter(list[AuditRecord])


def for_erasure(plan: Plan, histories: list[RunHistory], at: datetime, by: str | None) -> bytes:
    """A record for each write, undo and refusal of the runs, and one for the erasure in each tenant."""
    calls = [
        record.model_dump(include=_KEPT) | {"tenant": history.state.request.tenant}
        for history in histories
        for record in records(history.entries)
    ]
    erasure = {"time": at, "agent": "", "call": "", "action": "erase", "tool": "", "outcome": "done", "asked_by": by}
    lines = [*calls, *(erasure | {"tenant": tenant} for tenant in plan.tenants)]
    return _LINES.dump_json([AuditRecord.model_validate(_BLANK | line) for line in lines])


async def erased_records(client: ClientInternals, filters: Filters) -> list[AuditRecord]:
    if not store_of(client.temporal).has_database:
        return []
    rows = ErasureRows(store_of(client.temporal).database, client.scope)
    lines = (line for audit in await asyncio.to_thread(rows.audits) for line in _LINES.validate_json(audit))
    return [
        line for line in lines if client.restriction.admits(RunOwner(tenant=line.tenant)) and matches(line, filters)
    ]


def matches(line: AuditRecord, filters: Filters) -> bool:
    in_time = (filters.since is None or filters.since <= line.time) and (not filters.until or line.time < filters.until)
    named = filters.model_dump(exclude={"since", "until"}, exclude_none=True)
    return in_time and all(getattr(line, name, None) == value for name, value in named.items())
