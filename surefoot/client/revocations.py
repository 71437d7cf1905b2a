"""The audit records of revoked standing approvals. A revocation belongs to no run, so no journal has it."""

from surefoot.client.audit import AuditRecord
from surefoot.client.erasure.audit_lines import matches
from surefoot.client.internals import ClientInternals
from surefoot.core.filters import Filters
from surefoot.storage.payloads import store_of


async def revocation_records(client: ClientInternals, filters: Filters) -> list[AuditRecord]:
    if not store_of(client.temporal).has_database:
        return []
    records = (
        AuditRecord(
            **each.model_dump(include={"run", "agent", "call", "tool", "user", "tenant", "environment"}),
            time=each.revoked_at,
            parent=None,
            action="revoke",
            arguments={},
            outcome="done",
            asked_by=each.revoked_by,
            role=None,
            standing_approval=each.id,
        )
        for each in await client.controls.revoked(client.restriction)
    )
    return [record for record in records if matches(record, filters)]
