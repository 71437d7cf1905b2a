"""Adds entries to the record, and updates the rows that are derived from them in the same transaction."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Insert, Table, bindparam, delete, insert, or_, select, update

from surefoot.client.audit import AuditRecord
from surefoot.client.record.derived import Derived, memo_digest
from surefoot.client.record.space import Space
from surefoot.client.views import utc_time
from surefoot.core.base import digest, sanitize_text, truncate
from surefoot.core.entries import Entry, Requested, Resumed
from surefoot.core.executions import Execution
from surefoot.core.memo import memo_of
from surefoot.core.names import run_of
from surefoot.core.state import State
from surefoot.storage import journals
from surefoot.storage.database import record_tables as t
from surefoot.storage.database.engine import lock, upsert

OPEN = 1e10
"""Added to the start of an open run, to place it before every closed run."""
# A worker knows a run's start to a microsecond, and a replay to a nanosecond.
_SAME_START = 0.001
_MAX_KEPT = 100
_LOCK_SECONDS = 120

# These statements are built once, because building one takes longer than running it.
_FIND_RUN = select(t.runs.c.number, t.runs.c.erased).where(
    or_(t.runs.c.id == bindparam("run"), t.runs.c.id == bindparam("erased_id")),
    t.runs.c.started_at.between(bindparam("earliest"), bindparam("latest")),
    t.runs.c.namespace == bindparam("namespace"),
)
_UPDATE_RUN = update(t.runs).where(t.runs.c.number == bindparam("target"))
_UPDATE_EXECUTION = update(t.executions).where(t.executions.c.id == bindparam("target"))
_UPSERTS: dict[tuple[str, str], Insert] = {}


def add(
    connection: Connection, space: Space, execution: Execution, entries: Sequence[Entry], *, replace: bool = False
) -> None:
    """Store the entries that the record lacks. `entries` begins at the execution's start. It is safe to repeat."""
    execution = execution.model_copy(update={"last_entry_at": entries[execution.length - 1].at})
    run, started_at = run_of(execution.workflow), _start_of_run(entries[0])
    lock_run(connection, space, run)
    same = {"run": run, "earliest": started_at - _SAME_START, "latest": started_at + _SAME_START}
    row = connection.execute(_FIND_RUN, same | {"namespace": space.namespace, "erased_id": erased_id(run)}).first()
    if row and row.erased:
        return
    if row:
        number, known = row.number, {each.id: each for each in journals.executions_of(connection, row.number)}
    else:
        new = {"space": space.number, "namespace": space.namespace, "id": run, "started_at": started_at}
        number, known = connection.scalar(insert(t.runs).returning(t.runs.c.number), new | {"erased": False}), {}
    if execution.id in known and (replace or _has_diverged(known[execution.id], execution, entries)):
        known = _drop_from(connection, known, execution.id)
        space.derived.pop(number, None)
    before, stored = journals.chain(known.values()), known.get(execution.id)
    if stored and (stored.finished or _progress(execution) <= _progress(stored)):
        return
    if stored:
        connection.execute(_UPDATE_EXECUTION, execution.model_dump(exclude={"id"}) | {"target": execution.id})
    else:
        connection.execute(insert(t.executions), execution.model_dump() | {"run": number})
    start = stored.length if stored else 0
    if added := entries[start : execution.length]:
        journals.append(connection, space.keys, execution.id, start, added)
    after = journals.chain((known | {execution.id: execution}).values())
    derived = space.derived.pop(number, None) if row else Derived()
    if derived and derived.chain == before and after == [*(each for each in before if each is not stored), execution]:
        derived.add(execution, added)
        _store(connection, space, number, derived)
    else:
        derived = derive_again(connection, space, number, after)
    if not execution.closed or len(after) > 1:  # A run that was reopened once is likely to be reopened again.
        space.derived[number] = derived
        if len(space.derived) > _MAX_KEPT:
            space.derived.popitem(last=False)


def derive_again(connection: Connection, space: Space, number: int, chain: list[Execution]) -> Derived:
    derived = Derived()
    for execution in chain:
        derived.add(execution, journals.load(connection, space.keys, execution))
    for table in (t.audit, t.spending, t.terms):
        connection.execute(delete(table).where(table.c.run == number))
    _store(connection, space, number, derived)
    return derived


def lock_run(connection: Connection, space: Space, run: str) -> None:
    lock(connection, f"record {space.namespace} {run}", _LOCK_SECONDS)


def erased_id(run: str) -> str:
    """What replaces an erased run's id, which may name its user. No run's id has a "~"."""
    return f"~{digest(run)}"


def _audit_columns(space: Space, record: AuditRecord) -> dict[str, Any]:
    return {
        "at": record.time.timestamp(),
        # A model can invent a tool's name, and an index cannot hold a very long one.
        "tool": truncate(sanitize_text(record.tool), 200),
        "version": record.version,
        "data": journals.seal(space.keys, record.model_dump_json().encode(), "audit"),
    }


def _has_diverged(stored: Execution, given: Execution, entries: Sequence[Entry]) -> bool:
    """After Temporal is restored from a backup, a run goes on from an earlier entry than the record's last."""
    if given.last_entry_at <= stored.last_entry_at:
        return False
    return stored.finished or given.length <= stored.length or entries[stored.length - 1].at != stored.last_entry_at


def _drop_from(connection: Connection, known: dict[str, Execution], first: str) -> dict[str, Execution]:
    """Delete an execution and those that came after it, and return the rest."""
    dropped = [name for name, each in known.items() if name == first or each.last_entry_at > known[first].last_entry_at]
    connection.execute(delete(t.entries).where(t.entries.c.execution.in_(dropped)))
    connection.execute(delete(t.executions).where(t.executions.c.id.in_(dropped)))
    return {name: each for name, each in known.items() if name not in dropped}


def _progress(execution: Execution) -> tuple[int, int, bool]:
    return execution.length, execution.events, execution.finished


def _start_of_run(first: Entry) -> float:
    assert isinstance(first, Requested | Resumed)
    return float(first.checkpoint.get("started_at", 0)) if isinstance(first, Resumed) else first.at


def _store(connection: Connection, space: Space, number: int, derived: Derived) -> None:
    state, data, request = derived.state, derived.data(), derived.state.request
    owner = {"user": request.user, "tenant": request.tenant, "by": request.by}
    connection.execute(
        _UPDATE_RUN,
        {name: None if value is None else space.digest(value) for name, value in owner.items()}
        | {
            "target": number,
            "place": _place(connection, space, derived.state),
            "agent": state.agent,
            "status": state.status,
            "stop_reason": data.summary.stop_reason,
            "key_id": next(iter(space.keys.ids), None),
            "asking": bool(data.asks),
            "memo": memo_digest(memo_of(state)),
            "data": journals.seal(space.keys, data.model_dump_json().encode(), state.run),
        },
    )
    ours = {"run": number, "space": space.number}
    changed = derived.audit.take_changes()
    _put(
        connection,
        t.audit,
        [
            ours | _audit_columns(space, line) | {"position": at, "in_effect": stands}
            for at, line, stands in changed
            if line
        ],
    )
    if withdrawn := [at for at, line, _ in changed if line is None]:
        connection.execute(delete(t.audit).where(t.audit.c.run == number, t.audit.c.position.in_(withdrawn)))
    spent = derived.take_spending().items()
    _put(
        connection,
        t.spending,
        [ours | each._asdict() | {"position": at, "day": utc_time(each.at).date().isoformat()} for at, each in spent],
    )
    if terms := {space.digest(term) for term in derived.take_new_terms()}:
        connection.execute(insert(t.terms), [{"term": term, "run": number} for term in terms])


def _place(connection: Connection, space: Space, state: State) -> float | None:
    if state.closed_at is None:
        return OPEN + state.started_at
    if state.outcome and state.outcome.reason == "invalid_request":
        # A run that was refused because its id was in use must not stand in for the run that has the id.
        earlier = select(t.runs.c.number).filter_by(id=state.run, namespace=space.namespace)
        if connection.scalar(earlier.where(t.runs.c.started_at < state.started_at - _SAME_START).limit(1)):
            return None
    return state.closed_at


def _put(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    key = connection.dialect.name, table.name
    if key not in _UPSERTS:
        new = upsert(connection, table)
        _UPSERTS[key] = new.on_conflict_do_update(index_elements=table.primary_key, set_=dict(new.excluded))
    if rows:
        connection.execute(_UPSERTS[key], rows)
