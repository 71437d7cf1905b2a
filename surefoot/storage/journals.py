"""The journals in the record: one for each execution of a workflow. This imports SQLAlchemy, so import it on use."""

import functools
import math
from collections.abc import Iterable, Sequence

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, bindparam, insert, select, tuple_

from surefoot.core.entries import Entry
from surefoot.core.errors import SurefootError
from surefoot.core.executions import Execution
from surefoot.core.names import number_of
from surefoot.storage.database.record_tables import entries, executions, runs
from surefoot.storage.keys import Keys, is_encrypted

_OF_RUN = select(executions).where(executions.c.run == bindparam("run"))
_PIECES = select(entries).where(entries.c.execution == bindparam("execution")).order_by(entries.c.start)


def seal(keys: Keys, data: bytes, label: str) -> bytes:
    return keys.encrypt(data, label.encode()) if keys else data


def unseal(keys: Keys, data: bytes, label: str) -> bytes:
    return keys.decrypt(data, label.encode()) if is_encrypted(data) else data


def append(connection: Connection, keys: Keys, execution: str, start: int, new: Sequence[Entry]) -> None:
    # Each entry is encoded as the workflow encodes it for its digest.
    data = b"[" + b",".join(entry.model_dump_json().encode() for entry in new) + b"]"
    row = {"execution": execution, "start": start, "data": seal(keys, data, f"{execution}/{start}")}
    connection.execute(insert(entries), row)


def load(connection: Connection, keys: Keys, execution: Execution) -> list[Entry]:
    found: list[Entry] = []
    for row in connection.execute(_PIECES, {"execution": execution.id}).all():
        try:
            found += _entry_list().validate_json(unseal(keys, row.data, f"{execution.id}/{row.start}"))
        except ValidationError:
            raise SurefootError(
                f"The record of {execution.workflow} is damaged, or a newer Surefoot wrote it. Upgrade Surefoot, or "
                "run `surefoot reindex --rebuild`."
            ) from None
    return found[: execution.length]


def scan(connection: Connection, keys: Keys, namespace: str, after: tuple[str, int]) -> dict[tuple[str, int], bytes]:
    """The JSON of the next few rows of entries, by execution and start."""
    order = entries.c.execution, entries.c.start
    joined = entries.join(executions, executions.c.id == entries.c.execution).join(
        runs, runs.c.number == executions.c.run
    )
    query = select(entries).select_from(joined).where(runs.c.namespace == namespace, tuple_(*order) > after)
    rows = connection.execute(query.order_by(*order).limit(200))
    return {(row.execution, row.start): unseal(keys, row.data, f"{row.execution}/{row.start}") for row in rows}


def executions_of(connection: Connection, run: int) -> list[Execution]:
    return [Execution.model_validate(dict(row)) for row in connection.execute(_OF_RUN, {"run": run}).mappings()]


def chains_of(connection: Connection, namespace: str, run: str) -> list[list[Execution]]:
    """The chain of each run that has had this id, newest first."""
    named = (runs.c.id == run, runs.c.namespace == namespace, runs.c.place.is_not(None))
    numbers = connection.scalars(select(runs.c.number).where(*named).order_by(runs.c.started_at.desc())).all()
    return [found for number in numbers if (found := chain(executions_of(connection, number)))]


def chain(known: Iterable[Execution]) -> list[Execution]:
    """The executions that lead to the run's present state, oldest first.

    The chain starts after the last execution that is missing or incomplete, because each one starts from a checkpoint.
    It leaves out the executions that a Temporal reset has replaced.
    """
    by_id = {each.id: each for each in known}
    continued = {each.previous for each in by_id.values()}
    last = {
        number_of(each.workflow): each
        for each in sorted(by_id.values(), key=lambda each: each.ended_at or math.inf)
        if each.id not in continued
    }
    found = [last[max(last)]] if last else []
    while found:
        first = found[0]
        before = by_id.get(first.previous) if first.previous else last.get(number_of(first.workflow) - 1)
        if before is None or not (before.finished if first.previous else before.closed):
            break
        found.insert(0, before)
    return found


@functools.cache
def _entry_list() -> TypeAdapter[list[Entry]]:
    return TypeAdapter(list[Entry])
