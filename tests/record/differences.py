"""Checks the record against history, with no catch-up first."""

from functools import partial

from sqlalchemy import select

from surefoot.client.audit import AuditRecord, records
from surefoot.client.client import internals
from surefoot.client.reader import Reader, RunHistory
from surefoot.client.record.derived import RunData
from surefoot.client.replay import Replayed
from surefoot.core.entries import SignalIgnored
from surefoot.storage import journals
from surefoot.storage.database import record_tables as t


async def differences(client, run):
    """How the record of a run differs from a replay of its history. It is empty if they are equal."""
    temporal, (space, _) = internals(client).temporal, await internals(client).fleet._open()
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


def _comparable(entry):
    """A replay joins a workflow task that made no command to the next, so an ignored signal can get a later time."""
    return entry.model_dump_json(exclude={"at"} if isinstance(entry, SignalIgnored) else None)


def _stored(space, run, connection):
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
