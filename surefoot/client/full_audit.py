"""Joins the audit's three sources: erasures, revocations of standing approvals, and runs."""

import contextlib
import re
from collections.abc import AsyncGenerator

from surefoot.client.audit import AuditRecord
from surefoot.client.erasure.audit_lines import erased_records
from surefoot.client.internals import ClientInternals
from surefoot.client.listing import Page
from surefoot.client.revocations import revocation_records
from surefoot.core.errors import SurefootError
from surefoot.core.filters import Filters
from surefoot.storage import WorkerNotReady


async def full_audit(shared: ClientInternals, filters: Filters) -> AsyncGenerator[AuditRecord]:
    with shared.rpc_errors():
        async with contextlib.aclosing(shared.fleet.audit(filters)) as records:
            first = await _outside_runs(shared, filters)
            for record in first.items:
                yield record
            async for record in records:
                yield record
    for what, reason in first.unreadable.items():
        raise SurefootError(f"The audit lacks the {what}. {reason}")


async def audit_page(shared: ClientInternals, filters: Filters, limit: int, cursor: str | None) -> Page[AuditRecord]:
    """The cursor `e50` means that 50 of the records that belong to no run have been sent."""
    if not (sent := re.fullmatch("e([0-9]{1,9})", cursor or "e0")):
        return await shared.fleet.audit_page(filters, limit=limit, cursor=cursor)
    first = await _outside_runs(shared, filters)
    unsent = first.items[int(sent[1]) :]
    if len(unsent) >= limit:
        return Page(unsent[:limit], f"e{int(sent[1]) + limit}", first.unreadable)
    page = await shared.fleet.audit_page(filters, limit=limit - len(unsent))
    return Page(unsent + page.items, page.cursor, first.unreadable | page.unreadable)


async def _outside_runs(shared: ClientInternals, filters: Filters) -> Page[AuditRecord]:
    erased = await erased_records(shared, filters)
    try:
        return Page(erased + await revocation_records(shared, filters), None)
    except WorkerNotReady as error:  # A missing key must not hide the records of the other sources.
        return Page(erased, None, {"revocations of standing approvals": str(error)})
