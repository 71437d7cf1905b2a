"""The table of turns. A row waits (it has `since`), is a turn kept for its waiter, or is a call that has started."""

from sqlalchemy import Column, Double, Index, Integer, LargeBinary, Table, Text

from surefoot.storage.database.tables import metadata

turns = Table(
    "surefoot_turns",
    metadata,
    Column("line", Text, primary_key=True),
    Column("ticket", Text, primary_key=True),
    # Until when it counts against the concurrency, and against the rate.
    Column("busy_until", Double, nullable=False),
    Column("counted_until", Double, nullable=False),
    Column("since", Double),
    # A waiter brings all that is needed to give it its turn, so that any worker can.
    Column("token", LargeBinary),
    Column("keep", Double),
    Column("starts", Integer),
    Column("concurrency", Integer),
    Index("surefoot_turns_waiting", "since", "line"),
)
