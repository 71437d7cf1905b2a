"""Rewrites the record, and checks it against history."""

from collections.abc import AsyncIterator
from functools import partial

from sqlalchemy import Connection, delete, select, update
from temporalio.client import Client as Temporal

from surefoot.client.audit import AuditRecord, records
from surefoot.client.reader import Reader, RunHistory
from surefoot.client.record import writing
from surefoot.client.record.derived import RunData
from surefoot.client.record.space import Space
from surefoot.client.replay import Replayed
from surefoot.client.views import RunSummary
from surefoot.core.entries import Entry, SignalIgnored
from surefoot.core.errors import SurefootError
from surefoot.storage import journals
from surefoot.storage.database import record_tables as t
from surefoot.storage.database.engine import DatabaseUnavailable


async def rewrite(space: Space) -> tuple[int, dict[str, str]]:
    """Derive each run's rows again, and encrypt all with the present key. Returns the count, and what failed."""
    count, failed = 0, {}
    async for number, run in _all_runs(space):
        try:
            await space.write(partial(_rewrite, space, number, run))
            count += 1
        except DatabaseUnavailable:
            raise
        except SurefootError as error:
            failed[run] = str(error)
    return count, failed


async def _all_runs(space: Space) -> AsyncIterator[tuple[int, str]]:
    query = select(t.runs.c.number, t.runs.c.id).filter_by(space=space.number).order_by(t.runs.c.number).limit(500)
    after = -1
    while rows := await space.read(lambda db: db.execute(query.where(t.runs.c.number > after)).all()):  # noqa: B023
        after = rows[-1].number
        for row in rows:
            yield row.number, row.id


def _rewrite(space: Space, number: int, run: str, connection: Connection) -> None:
    writing.lock_run(connection, space, run)
    space.derived.pop(number, None)
    row, keys = connection.execute(select(t.runs).filter_by(number=number)).one(), space.keys
    if not row.erased:
        known = journals.executions_of(connection, number)
        for execution in known:
            entries = journals.load(connection, keys, execution)
            connection.execute(delete(t.entries).filter_by(execution=execution.id))
            journals.append(connection, keys, execution.id, 0, entries)
        writing.derive_again(connection, space, number, journals.chain(known))
        return
    data = journals.unseal(keys, row.data, run)
    tenant = RunData.model_validate_json(data).summary.tenant
    values = {"data": journals.seal(keys, data, run), "key_id": next(iter(keys.ids), None)}
    connection.execute(update(t.runs).filter_by(number=number).values(**values, tenant=tenant and space.digest(tenant)))


async def differences(temporal: Temporal, space: Space, run: str) -> list[str]:
    """How the record of a run differs from a replay of its history. It is empty if they are equal."""
    history = await Reader(temporal, use_record=False).read(run)
    stored = await space.read(partial(_stored, space, run))
    if stored is None:
        return [f"The record does not have {run}."]
    recorded, summary, audit = stored
    ours, theirs = (list(map(_comparable, each.entries)) for each in (recorded, history))
    found = [f"Entry {at} differs." for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b][:3]
    if len(ours) != len(theirs):
        found.append(f"The record has {len(ours)} entries, and the replay has {len(theirs)}.")
    if (summary.status, summary.closed_at is None) != (history.state.status, history.open):
        found.append(f"The record says {summary.status}, and the replay says {history.state.status}.")
    if audit != records(history.entries):
        found.append("The audit differs.")
    return found


def _comparable(entry: Entry) -> str:
    """A replay joins a workflow task that made no command to the next, so an ignored signal can get a later time."""
    return entry.model_dump_json(exclude={"at"} if isinstance(entry, SignalIgnored) else None)


def _stored(space: Space, run: str, connection: Connection) -> tuple[RunHistory, RunSummary, list[AuditRecord]] | None:
    named = select(t.runs).filter_by(id=run, namespace=space.namespace, erased=False)
    if (row := connection.execute(named.order_by(t.runs.c.started_at.desc())).first()) is None:
        return None
    history = RunHistory(run, "")
    for each in journals.chain(journals.executions_of(connection, row.number)):
        entries = journals.load(connection, space.keys, each)
        history.add(Replayed(each.id, each.previous, entries, [], each.closed, each.finished))
    lines = select(t.audit.c.data).filter_by(run=row.number).order_by(t.audit.c.at, t.audit.c.position)
    return (
        history,
        RunData.model_validate_json(journals.unseal(space.keys, row.data, run)).summary,
        [
            AuditRecord.model_validate_json(journals.unseal(space.keys, data, "audit"))
            for data in connection.scalars(lines)
        ],
    )
