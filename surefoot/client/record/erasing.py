"""Finds and erases a user's runs in the record. A space with no scope covers every scope of its namespace."""

from collections.abc import Iterable
from functools import partial

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from surefoot.client.record import writing
from surefoot.client.record.derived import RunData
from surefoot.client.record.space import Space
from surefoot.core.messages import ERASED
from surefoot.core.names import run_of
from surefoot.core.restriction import Restriction
from surefoot.storage import journals
from surefoot.storage.database import record_tables as t


def runs_of(connection: Connection, space: Space, subject: Restriction) -> tuple[dict[str, str | None], int]:
    """The tenant of each of the subject's runs, and how many runs could be anybody's because their key is missing."""
    rows = connection.execute(select(t.runs.c.id, t.runs.c.data).where(*_of_subject(space, subject)))
    tenants = {row.id: _data(space, row.id, row.data).summary.tenant for row in rows}
    other_key = t.runs.c.key_id.is_not(None), t.runs.c.key_id.not_in(space.keys.ids)
    return tenants, connection.scalar(select(func.count()).where(*_in_space(space), *other_key)) or 0


async def erase(space: Space, subject: Restriction, runs: Iterable[str]) -> None:
    """Remove all content of the subject's runs that have these ids. Call it once Temporal has deleted their histories.

    What each run cost stays, under its agent and tenant. Its row stays too, with a digest in place of its id, so that a
    worker which still holds the journal cannot store it again.
    """
    for run in runs:
        await space.write(partial(_erase, space, subject, run))


def _erase(space: Space, subject: Restriction, run: str, connection: Connection) -> None:
    writing.lock_run(connection, space, run)
    for row in connection.execute(select(t.runs).where(t.runs.c.id == run, *_of_subject(space, subject))).all():
        summary = _data(space, run, row.data).summary.model_copy(update={"id": ERASED, "goal": ""})
        name, blank = writing.erased_id(run), RunData(summary=summary, user=None, asks=[])
        values = dict.fromkeys(["place", "user", "by", "asking", "memo"]) | {"id": name, "erased": True}
        data = journals.seal(space.keys, blank.model_dump_json().encode(), name)
        connection.execute(update(t.runs).filter_by(number=row.number).values(**values, data=data))
        executions = select(t.executions.c.id).filter_by(run=row.number)
        connection.execute(delete(t.entries).where(t.entries.c.execution.in_(executions)))
        for table in (t.executions, t.terms, t.audit):
            connection.execute(delete(table).filter_by(run=row.number))
    unread = [row.execution for row in connection.execute(select(t.unread)) if run_of(row.workflow) == run]
    connection.execute(delete(t.unread).where(t.unread.c.execution.in_(unread)))


def _in_space(space: Space) -> list[ColumnElement[bool]]:
    return [~t.runs.c.erased, t.runs.c.space == space.number if space.scope else t.runs.c.namespace == space.namespace]


def _of_subject(space: Space, subject: Restriction) -> list[ColumnElement[bool]]:
    assert subject.user is not None
    found = [*_in_space(space), t.runs.c.user.in_(space.digests(subject.user))]
    if subject.tenants is not None:
        found.append(t.runs.c.tenant.in_([each for tenant in subject.tenants for each in space.digests(tenant)]))
    return found


def _data(space: Space, run: str, sealed: bytes) -> RunData:
    return RunData.model_validate_json(journals.unseal(space.keys, sealed, run))
