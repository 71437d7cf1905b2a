"""The record's tables, as the newest migration leaves them.

A `space` is a digest of a Temporal namespace's id and a scope. Times are seconds since the epoch. Each `data` column is
JSON, encrypted if there is a key. Change a run's rows only while you hold the lock on its id.
"""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from surefoot.storage.database.columns import SERIAL
from surefoot.storage.database.tables import metadata

# A space has a row once a worker, or `reindex`, has used this database for it.
records = Table(
    "surefoot_records",
    metadata,
    Column("space", BigInteger, primary_key=True, autoincrement=False),
    Column("namespace", Text, nullable=False),
    Column("scope", Text, nullable=False),
    # Each execution that closed before this time, by Temporal's clock, is in `executions` or in `unread`.
    Column("caught_up_to", Double),
)

# The executions whose history could not be replayed.
unread = Table(
    "surefoot_unread",
    metadata,
    Column("execution", Text, primary_key=True),
    Column("space", BigInteger, nullable=False),
    Column("workflow", Text, nullable=False),
)

# An id can be used again after Temporal has deleted its workflows, so a run is identified by its id and its start.
runs = Table(
    "surefoot_runs",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("space", BigInteger, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("erased", Boolean, nullable=False),
    # Sorts open runs first, and then the most recently closed. A run with no place is not listed.
    Column("place", Double),
    Column("agent", Text),
    Column("status", Text),
    Column("stop_reason", Text),
    # Three digests, made with the key that `key_id` names.
    Column("user", BigInteger),
    Column("tenant", BigInteger),
    Column("by", BigInteger),
    Column("key_id", Text),
    Column("asking", Boolean),
    # A digest of the status and the open asks. Catch-up compares it with the workflow's memo.
    Column("memo", Text),
    Column("data", LargeBinary),
    Index("surefoot_runs_by_id", "id", "started_at"),
    Index("surefoot_runs_by_key", "space", "key_id"),
    Index("surefoot_runs_in_order", "space", "place", "number", "started_at"),
    *(
        Index(f"surefoot_runs_by_{name}", "space", name, "place", "number")
        for name in ("agent", "status", "stop_reason", "user", "tenant", "by", "asking")
    ),
)

executions = Table(
    "surefoot_executions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run", BigInteger, nullable=False),
    Column("workflow", Text, nullable=False),
    Column("queue", Text, nullable=False),
    Column("previous", Text, nullable=False),
    Column("length", Integer, nullable=False),
    Column("events", BigInteger, nullable=False),
    Column("last_entry_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("ending", Text),
    Index("surefoot_executions_by_run", "run"),
    Index("surefoot_executions_by_end", "ended_at"),
)

# A row holds consecutive entries of a journal, from the index `start`.
entries = Table(
    "surefoot_entries",
    metadata,
    Column("execution", Text, primary_key=True),
    Column("start", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

audit = Table(
    "surefoot_audit",
    metadata,
    Column("run", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("space", BigInteger, nullable=False),
    Column("at", Double, nullable=False),
    Column("tool", Text, nullable=False),
    Column("version", Text),
    Column("in_effect", Boolean, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("surefoot_audit_in_order", "space", "at", "run", "position"),
    *(Index(f"surefoot_audit_by_{name}", "space", name, "at", "run", "position") for name in ("tool", "version")),
)

# One row for each model call. A row with no model marks a run's start, so that a run with no model call is counted.
spending = Table(
    "surefoot_spending",
    metadata,
    Column("run", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("space", BigInteger, nullable=False),
    Column("at", Double, nullable=False),
    Column("day", Text, nullable=False),
    Column("model", Text),
    Column("version", Text),
    Column("tokens", BigInteger, nullable=False),
    Column("usd", Double),
    Index("surefoot_spending_in_order", "space", "at"),
)

# A term is the digest of a word in the run, of a tool that it called, or of a version that it ran under.
terms = Table(
    "surefoot_run_terms",
    metadata,
    Column("term", BigInteger, primary_key=True),
    Column("run", BigInteger, primary_key=True),
    Index("surefoot_run_terms_by_run", "run"),
    sqlite_with_rowid=False,
)
