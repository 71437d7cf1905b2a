"""Stored results in PostgreSQL. This imports SQLAlchemy, so import it on use."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import TypeVar

from sqlalchemy import delete, func, select

from surefoot.environment import blocking
from surefoot.storage.database.engine import Database, upsert
from surefoot.storage.database.tables import results
from surefoot.storage.files import StoredResult

T = TypeVar("T")

# Well within the 30 seconds that a hook or a validation has by default.
_TIMEOUT_SECONDS = 12.0


class ResultRows:
    """Any namespace can read any row. The namespace of a row only tells `prune` which runs may refer to it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, name: str, data: bytes, namespace: str, seconds: float = _TIMEOUT_SECONDS) -> None:
        def write() -> None:
            now = datetime.now(UTC)
            with self._database.writing() as connection:
                row = upsert(connection, results).values(name=name, namespace=namespace, put_at=now, data=data)
                connection.execute(row.on_conflict_do_update(index_elements=results.primary_key, set_={"put_at": now}))

        self._with_timeout(seconds, write)

    def get(self, name: str) -> bytes | None:
        def read() -> bytes | None:
            with self._database.reading() as connection:
                data: bytes | None = connection.scalar(select(results.c.data).where(results.c.name == name).limit(1))
                return data

        return self._with_timeout(_TIMEOUT_SECONDS, read)

    def scan(self, namespace: str) -> Iterator[StoredResult]:
        query = select(results.c.name, func.length(results.c.data), results.c.put_at)
        with self._database.reading() as connection:
            yield from (StoredResult(*row) for row in connection.execute(query.where(results.c.namespace == namespace)))

    def delete(self, name: str, before: datetime, namespace: str) -> bool:
        """Delete the result, unless it was written at or after `before`. True if it was deleted."""
        old = (results.c.name == name, results.c.namespace == namespace, results.c.put_at < before)
        with self._database.writing() as connection:
            return bool(connection.execute(delete(results).where(*old)).rowcount)

    def _with_timeout(self, seconds: float, work: Callable[[], T]) -> T:
        """Run the work in a thread and stop waiting, because a query to a frozen server never fails by itself."""
        try:
            return blocking.in_thread(work).result(seconds)
        except TimeoutError:
            raise self._database.no_answer(seconds) from None
