"""Rewrites the record from its own journals."""

from collections.abc import AsyncIterator
from functools import partial

from sqlalchemy import Connection, delete, select, update

from surefoot.client.record import writing
from surefoot.client.record.derived import RunData
from surefoot.client.record.space import Space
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
