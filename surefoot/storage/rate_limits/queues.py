"""One line for each limited tool or model, in the database that all workers share: first come, first served.

A turn that is kept for a waiter counts as a start and as a running call until it is used. So however late or close
together the waiters come for their turns, the calls themselves stay within the limit.
"""

import contextlib
import hashlib
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, and_, delete, extract, func, insert, select, tuple_, update

from surefoot.storage.database.engine import Database, is_sqlite
from surefoot.storage.rate_limits.limit import Limit
from surefoot.storage.rate_limits.table import turns

_AT_ONCE = 100


@dataclass(frozen=True)
class Permit:
    line: str
    name: str


@dataclass(frozen=True)
class Waiter:
    ticket: Permit
    token: bytes
    """Temporal's, for the activity that waits."""
    keep: float
    """How long its turn is kept for it."""


class Lines:
    def __init__(self, database: Database, lease: float) -> None:
        self._database = database
        self._lease = lease

    def start(self, ticket: Permit, limit: Limit) -> Permit | None:
        """Use the turn that is kept for this ticket, or one that nobody waits for. Gives the running call's ticket."""
        mine = turns.c.line == ticket.line
        with self._locked(ticket.line) as (connection, now):
            over = and_(turns.c.since.is_(None), turns.c.busy_until <= now, turns.c.counted_until <= now)
            connection.execute(delete(turns).where(mine, over))
            if not connection.execute(delete(turns).where(_is(ticket), turns.c.since.is_(None))).rowcount:
                ahead = connection.scalar(select(turns.c.ticket).where(mine, turns.c.since.is_not(None)).limit(1))
                if ahead or not _fits(limit.concurrency, limit.starts, *_load(connection, ticket.line, now)):
                    return None
            running = Permit(ticket.line, uuid.uuid4().hex)
            row = {"busy_until": now + self._lease if limit.concurrency else 0, "counted_until": now + limit.period}
            connection.execute(insert(turns).values(line=running.line, ticket=running.name, **row))
            return running

    def join(self, waiter: Waiter, limit: Limit, since: float) -> bool:
        """Stand in line, at the place that `since` gives. True if its turn has come already. Safe to repeat."""
        ticket = waiter.ticket
        with self._locked(ticket.line) as (connection, now):
            if connection.scalar(select(turns.c.ticket).where(_is(ticket), turns.c.busy_until > now)):
                _keep(connection, waiter, now)
                return True
            connection.execute(delete(turns).where(_is(ticket)))
            row = {"token": waiter.token, "keep": waiter.keep, "starts": limit.starts, "concurrency": limit.concurrency}
            connection.execute(
                insert(turns).values(
                    line=ticket.line, ticket=ticket.name, since=since, busy_until=0, counted_until=0, **row
                )
            )
            if due := waiter in _due(connection, ticket.line, now):
                _keep(connection, waiter, now)
            return due

    def call_next(self, prefix: str) -> tuple[list[Waiter], bool]:
        """Keep a turn for each waiter that can have one. Gives those, and whether anybody was waiting."""
        with self._database.reading() as connection:
            waiting = and_(turns.c.since.is_not(None), turns.c.line.startswith(prefix, autoescape=True))
            lines = connection.scalars(select(turns.c.line).where(waiting).distinct()).all()
            # Most looks find nothing to do, and take no lock.
            ready = [line for line in lines if _due(connection, line, _now(connection))]
        called = []
        for line in ready:
            with self._locked(line) as (connection, now):
                for waiter in _due(connection, line, now):
                    _keep(connection, waiter, now)
                    called.append(waiter)
        return called, bool(lines)

    def leave(self, ticket: Permit, token: bytes | None = None) -> None:
        """Give up a place or a kept turn. With a token, not if the waiter has joined again since."""
        with self._locked(ticket.line) as (connection, _):
            connection.execute(delete(turns).where(_is(ticket), *([turns.c.token == token] if token else [])))

    def renew(self, running: Sequence[Permit], ended: Sequence[Permit]) -> None:
        with self._database.writing() as connection:
            for tickets, until in ((running, _now(connection) + self._lease), (ended, 0)):
                if keys := [(ticket.line, ticket.name) for ticket in tickets]:
                    among = tuple_(turns.c.line, turns.c.ticket).in_(keys)
                    connection.execute(update(turns).where(among).values(busy_until=until))

    @contextlib.contextmanager
    def _locked(self, line: str) -> Iterator[tuple[Connection, float]]:
        with self._database.writing() as connection:
            if not is_sqlite(connection):
                key = int.from_bytes(hashlib.sha256(line.encode()).digest()[:8], signed=True)
                # A worker that freezes with the lock must not stop the line for all the others.
                timeout = func.set_config("idle_in_transaction_session_timeout", str(int(self._lease * 1000)), True)
                connection.execute(select(timeout, func.pg_advisory_xact_lock(key)))
            yield connection, _now(connection)


def _now(connection: Connection) -> float:
    """Machines' clocks differ, so the database's counts."""
    if is_sqlite(connection):
        return time.time()
    return float(connection.execute(select(extract("epoch", func.clock_timestamp()))).scalar_one())


def _is(ticket: Permit) -> ColumnElement[bool]:
    return and_(turns.c.line == ticket.line, turns.c.ticket == ticket.name)


def _load(connection: Connection, line: str, now: float) -> tuple[int, int]:
    counts = func.count().filter(turns.c.busy_until > now), func.count().filter(turns.c.counted_until > now)
    busy, counted = connection.execute(select(*counts).where(turns.c.line == line)).one()
    return busy, counted


def _fits(concurrency: int | None, starts: int | None, busy: int, counted: int) -> bool:
    return (concurrency is None or busy < concurrency) and (starts is None or counted < starts)


def _due(connection: Connection, line: str, now: float) -> list[Waiter]:
    busy, counted = _load(connection, line, now)
    first = select(turns).where(turns.c.line == line, turns.c.since.is_not(None))
    due: list[Waiter] = []
    for row in connection.execute(first.order_by(turns.c.since, turns.c.ticket).limit(_AT_ONCE)).all():
        if not _fits(row.concurrency, row.starts, busy + len(due), counted + len(due)):
            break
        due.append(Waiter(Permit(line, row.ticket), row.token, row.keep))
    return due


def _keep(connection: Connection, waiter: Waiter, now: float) -> None:
    until = now + waiter.keep
    row = {"since": None, "token": waiter.token, "busy_until": until, "counted_until": until}
    connection.execute(update(turns).where(_is(waiter.ticket)).values(row))
