"""One first-in, first-out queue for each limited tool or model, in the database that all workers share.

A permit that is reserved for a waiter counts against both the rate and the concurrency until the waiter uses it. So
the calls stay within the limit even if several waiters use their permits late, or at the same moment.
"""

import contextlib
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, and_, delete, func, insert, select, tuple_, update

from surefoot.storage.database.engine import Database, clock, lock
from surefoot.storage.database.tables import permits
from surefoot.storage.rate_limits.limit import Limit

_MAX_WOKEN_AT_ONCE = 100
_WAITING = permits.c.since.is_not(None)


@dataclass(frozen=True)
class Permit:
    queue: str
    name: str


@dataclass(frozen=True)
class Waiter:
    permit: Permit
    token: bytes
    """Temporal's task token for the waiting activity."""
    keep: float
    """For how many seconds the permit stays reserved."""


class Queues:
    def __init__(self, database: Database, lease: float) -> None:
        self._database = database
        self._lease = lease

    def start(self, permit: Permit, limit: Limit) -> Permit | None:
        """Use the reserved permit, or a free one if nobody waits. Returns the running call's permit, if any."""
        in_queue = permits.c.queue == permit.queue
        with self._locked(permit.queue) as (connection, now):
            expired = and_(~_WAITING, permits.c.busy_until <= now, permits.c.counted_until <= now)
            connection.execute(delete(permits).where(in_queue, expired))
            if not connection.execute(delete(permits).where(_row_of(permit), ~_WAITING)).rowcount:
                ahead = connection.scalar(select(permits.c.name).where(in_queue, _WAITING).limit(1))
                if ahead or not _fits(limit.concurrency, limit.starts, *_usage(connection, permit.queue, now)):
                    return None
            running = Permit(permit.queue, uuid.uuid4().hex)
            row = {"busy_until": now + self._lease if limit.concurrency else 0, "counted_until": now + limit.period}
            connection.execute(insert(permits).values(queue=running.queue, name=running.name, **row))
            return running

    def join(self, waiter: Waiter, limit: Limit, since: float) -> bool:
        """Join the queue, which is ordered by `since`. True if the permit is reserved at once. Safe to repeat."""
        permit = waiter.permit
        with self._locked(permit.queue) as (connection, now):
            if connection.scalar(select(permits.c.name).where(_row_of(permit), permits.c.busy_until > now)):
                _reserve(connection, waiter, now)
                return True
            connection.execute(delete(permits).where(_row_of(permit)))
            row = {"token": waiter.token, "keep": waiter.keep, "starts": limit.starts, "concurrency": limit.concurrency}
            new = insert(permits).values(queue=permit.queue, name=permit.name, since=since)
            connection.execute(new.values(busy_until=0, counted_until=0, **row))
            if due := waiter in _due(connection, permit.queue, now):
                _reserve(connection, waiter, now)
            return due

    def reserve_due(self, prefix: str) -> tuple[list[Waiter], bool]:
        """Reserve a permit for each waiter within its limit. Returns those waiters, and whether anybody was waiting."""
        with self._database.reading() as connection:
            names = select(permits.c.queue).where(_WAITING, permits.c.queue.startswith(prefix, autoescape=True))
            queues = connection.scalars(names.distinct()).all()
            # Most polls find nothing to do, so check before taking any lock.
            ready = [queue for queue in queues if _due(connection, queue, clock(connection))]
        reserved = []
        for queue in ready:
            with self._locked(queue) as (connection, now):
                for waiter in _due(connection, queue, now):
                    _reserve(connection, waiter, now)
                    reserved.append(waiter)
        return reserved, bool(queues)

    def leave(self, permit: Permit, token: bytes | None = None) -> None:
        """Leave the queue, or give up a reserved permit. With `token`, a waiter that has joined again since stays."""
        with self._locked(permit.queue) as (connection, _):
            connection.execute(delete(permits).where(_row_of(permit), *([permits.c.token == token] if token else [])))

    def renew(self, running: Sequence[Permit], ended: Sequence[Permit]) -> None:
        with self._database.writing() as connection:
            for group, until in ((running, clock(connection) + self._lease), (ended, 0)):
                if keys := [(permit.queue, permit.name) for permit in group]:
                    among = tuple_(permits.c.queue, permits.c.name).in_(keys)
                    connection.execute(update(permits).where(among).values(busy_until=until))

    @contextlib.contextmanager
    def _locked(self, queue: str) -> Iterator[tuple[Connection, float]]:
        with self._database.writing() as connection:
            lock(connection, queue, self._lease)
            yield connection, clock(connection)


def _row_of(permit: Permit) -> ColumnElement[bool]:
    return and_(permits.c.queue == permit.queue, permits.c.name == permit.name)


def _usage(connection: Connection, queue: str, now: float) -> tuple[int, int]:
    counts = func.count().filter(permits.c.busy_until > now), func.count().filter(permits.c.counted_until > now)
    busy, counted = connection.execute(select(*counts).where(permits.c.queue == queue)).one()
    return busy, counted


def _fits(concurrency: int | None, starts: int | None, busy: int, counted: int) -> bool:
    return (concurrency is None or busy < concurrency) and (starts is None or counted < starts)


def _due(connection: Connection, queue: str, now: float) -> list[Waiter]:
    busy, counted = _usage(connection, queue, now)
    waiters = select(permits).where(permits.c.queue == queue, _WAITING).order_by(permits.c.since, permits.c.name)
    due: list[Waiter] = []
    for row in connection.execute(waiters.limit(_MAX_WOKEN_AT_ONCE)).mappings().all():
        if not _fits(row["concurrency"], row["starts"], busy + len(due), counted + len(due)):
            break
        due.append(Waiter(Permit(queue, row[permits.c.name]), row["token"], row["keep"]))
    return due


def _reserve(connection: Connection, waiter: Waiter, now: float) -> None:
    until = now + waiter.keep
    row = {"since": None, "token": waiter.token, "busy_until": until, "counted_until": until}
    connection.execute(update(permits).where(_row_of(waiter.permit)).values(row))
