"""Gives each MCP call a run and a key. MCP has no call id that survives a retry, so identical calls share one key.

A ticket is a row in the database. So it outlives the process, and gateways that share the database share it.
"""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import case, delete, update

from surefoot.storage.database.engine import Database, upsert
from surefoot.storage.database.tables import tickets

# How long an undelivered result is kept after the client's last call. A read's result soon becomes stale.
_READ_KEPT = timedelta(minutes=5)
_WRITE_KEPT = timedelta(days=30)
# The rule on repeats sees only one run, and each day has its own run. So for this long a repeat goes to the same run.
_SAME_RUN = timedelta(hours=1)


@dataclass(frozen=True)
class Call:
    caller: str
    digest: str
    """The digest of the caller, the tool and the arguments."""
    is_plain_read: bool
    """It changes nothing and needs no approval, so it is safe to make again."""


@dataclass(frozen=True)
class Ticket:
    run: str
    key: str


class Tickets:
    """Each method blocks."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, call: Call, run: str) -> Ticket:
        """The ticket of the identical call whose result is not delivered yet, or else a new ticket for `run`."""
        now = datetime.now(UTC)
        fresh = {"delivered": False, "expires_at": now + (_READ_KEPT if call.is_plain_read else _WRITE_KEPT)}
        with self._database.writing() as connection:
            connection.execute(delete(tickets).where(tickets.c.expires_at <= now))
            new = upsert(connection, tickets).values(**vars(call), **fresh, run=run, key=uuid.uuid4().hex)
            key = case((tickets.c.delivered, new.excluded.key), else_=tickets.c.key)
            joined = new.on_conflict_do_update(index_elements=tickets.primary_key, set_=fresh | {"key": key})
            return Ticket(*connection.execute(joined.returning(tickets.c.run, tickets.c.key)).one())

    def mark_delivered(self, call: Call, ticket: Ticket, *, wrote: bool) -> None:
        """The next identical call is a new call."""
        expires_at = datetime.now(UTC) + (_SAME_RUN if wrote else timedelta())
        with self._database.writing() as connection:
            own = update(tickets).where(tickets.c.digest == call.digest, tickets.c.key == ticket.key)
            connection.execute(own.values(delivered=True, expires_at=expires_at))
            if wrote:
                # A caller that has seen its write must not be given a read from before that write.
                connection.execute(delete(tickets).where(tickets.c.caller == call.caller, tickets.c.is_plain_read))
