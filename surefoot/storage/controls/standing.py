"""The table of standing approvals. A use and a revocation take the same lock, so the count is exact."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select, true, update

from surefoot.core.base import digest
from surefoot.core.errors import SurefootError
from surefoot.core.standing import Grant, StandingApproval, StandingQuery
from surefoot.storage.database.engine import Database, clock, lock, upsert
from surefoot.storage.database.tables import standing_approvals as approvals
from surefoot.storage.database.tables import standing_uses as uses
from surefoot.storage.keys import Keys, is_encrypted

_LOCK_SECONDS = 10.0
_KEPT_SECONDS = 365 * 86400


@dataclass(frozen=True)
class StandingTable:
    database: Database
    keys: Keys
    space: str

    def add(self, grant: Grant) -> None:
        """This is safe to repeat. It also deletes the standing approvals that expired over a year ago."""
        approval = grant.approval
        row: dict[str, object] = {"id": approval.id, "key": grant.key, "data": self._encoded(grant)}
        row |= {"tenant": approval.tenant, "user": digest(approval.user), "expires_at": approval.expires_at.timestamp()}
        with self.database.writing() as connection:
            self._delete(connection, approvals.c.expires_at < clock(connection) - _KEPT_SECONDS)
            new = upsert(connection, approvals).values(
                space=self.space, allowed=approval.terms.count, used=0, revoked=False, **row
            )
            connection.execute(new.on_conflict_do_nothing())

    def find(self, call: StandingQuery) -> StandingApproval | None:
        """The active standing approval that covers the call and expires first. This does not use it."""
        with self.database.reading() as connection:
            found = self._read(connection, approvals.c.key.in_(call.keys.values()), active=True)
        return next((grant.approval for grant in found if grant.covers(call)), None)

    def use(self, id: str, call_key: str) -> str | None:
        """Count one call, or say why it is not covered. Another attempt of the same call is not counted again."""
        with self._locked(id) as (connection, row):
            if row is None:
                return "deleted"
            is_counted = connection.scalar(select(uses.c.call).filter_by(approval=id, call=call_key)) is not None
            status = _status(row, clock(connection))
            if status == "active" and not is_counted:
                connection.execute(insert(uses).values(approval=id, call=call_key))
                connection.execute(update(approvals).filter_by(id=id).values(used=row.used + 1))
            return None if status == "active" or (status == "used_up" and is_counted) else status.replace("_", " ")

    def all(self, tenants: Collection[str] | None, *, active: bool, id: str | None = None) -> list[StandingApproval]:
        wanted = [_in(tenants), *([] if id is None else [approvals.c.id == id])]
        with self.database.reading() as connection:
            found = [grant.approval for grant in self._read(connection, *wanted, active=active)]
        return sorted(found, key=lambda approval: approval.granted_at)

    def revoked(self, tenants: Collection[str] | None) -> list[StandingApproval]:
        with self.database.reading() as connection:
            return [grant.approval for grant in self._read(connection, _in(tenants), approvals.c.revoked, active=False)]

    def revoke(self, id: str, by: str | None) -> StandingApproval:
        """If it is revoked already, the first revocation stays."""
        with self._locked(id) as (connection, row):
            if row is None:
                raise SurefootError(f"The standing approval {id} has been deleted.")
            revocation = {} if row.revoked else {"revoked_by": by, "revoked_at": datetime.now(UTC)}
            grant = self._decoded(row, used=row.used, status="revoked", **revocation)
            connection.execute(update(approvals).filter_by(id=id).values(revoked=True, data=self._encoded(grant)))
        return grant.approval

    def erase(self, user: str, tenants: Collection[str] | None) -> None:
        """Delete the standing approvals that were granted in the user's runs."""
        with self.database.writing() as connection:
            self._delete(connection, approvals.c.user == digest(user), _in(tenants))

    @contextlib.contextmanager
    def _locked(self, id: str) -> Iterator[tuple[Connection, Row[Any] | None]]:
        with self.database.writing() as connection:
            lock(connection, f"standing {id}", _LOCK_SECONDS)
            yield connection, connection.execute(select(approvals).filter_by(space=self.space, id=id)).first()

    def _read(self, connection: Connection, *wanted: ColumnElement[bool], active: bool) -> list[Grant]:
        now = clock(connection)
        if active:
            wanted += (~approvals.c.revoked, approvals.c.expires_at > now, approvals.c.used < approvals.c.allowed)
        query = select(approvals).filter_by(space=self.space).where(*wanted).order_by(approvals.c.expires_at)
        return [self._decoded(row, used=row.used, status=_status(row, now)) for row in connection.execute(query)]

    def _delete(self, connection: Connection, *wanted: ColumnElement[bool]) -> None:
        ids = select(approvals.c.id).filter_by(space=self.space).where(*wanted)
        connection.execute(delete(uses).where(uses.c.approval.in_(ids)))
        connection.execute(delete(approvals).filter_by(space=self.space).where(*wanted))

    def _encoded(self, grant: Grant) -> bytes:
        data = grant.model_dump_json().encode()
        return self.keys.encrypt(data, grant.approval.id.encode()) if self.keys else data

    def _decoded(self, row: Row[Any], **changes: object) -> Grant:
        data = self.keys.decrypt(row.data, row.id.encode()) if is_encrypted(row.data) else row.data
        grant = Grant.model_validate_json(data)
        return grant.model_copy(update={"approval": grant.approval.model_copy(update=changes)})


def _in(tenants: Collection[str] | None) -> ColumnElement[bool]:
    return true() if tenants is None else approvals.c.tenant.in_(tenants)


def _status(row: Row[Any], now: float) -> str:
    if row.revoked:
        return "revoked"
    return "expired" if row.expires_at <= now else "used_up" if row.used >= row.allowed else "active"
