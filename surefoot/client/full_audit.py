"""Joins the audit's three sources: erasures, revocations of standing approvals, and runs."""

import contextlib
from collections.abc import AsyncGenerator

from surefoot.client.audit import AuditRecord
from surefoot.client.erasure.audit_lines import erased_records
from surefoot.client.internals import ClientInternals
from surefoot.client.revocations import revocation_records
from surefoot.core.errors import SurefootError
from surefoot.core.filters import Filters
from surefoot.storage import WorkerNotReady


async def full_audit(shared: ClientInternals, filters: Filters) -> AsyncGenerator[AuditRecord]:
    with shared.rpc_errors():
        async with contextlib.aclosing(shared.fleet.audit(filters)) as records:
            for record in await erased_records(shared, filters):
                yield record
            # Either source can fail for lack of a key. That must not hide the other source's records.
            locked = None
            try:
                for record in await revocation_records(shared, filters):
                    yield record
            except WorkerNotReady as error:
                locked = error
            async for record in records:
                yield record
    if locked:
        raise SurefootError(f"The audit lacks the revocations of standing approvals. {locked}")
