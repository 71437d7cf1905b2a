"""The tables as the newest migration leaves them.

An owner is the agent and user that memories belong to. Change an owner's rows only while you hold the lock on its row
in `owners`. A `number` is never reused, so a reader with a stale number never finds another owner's row.
"""

from datetime import UTC, datetime

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

from surefoot.storage.database.columns import BITS, SERIAL, VECTOR, Timestamp

metadata = MetaData()

owners = Table(
    "surefoot_owners",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Index("surefoot_owners_by_digest", "digest", unique=True),
    sqlite_autoincrement=True,
)

memories = Table(
    "surefoot_memories",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("owner", BigInteger, nullable=False),
    Column("key_digest", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("written_at", Timestamp, nullable=False),
    Column("expires_at", Timestamp),
    Column("key", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("writer", Text, nullable=False),
    # The terms are stored, not computed again, so that a memory's postings can be deleted after the stemmer changes.
    Column("terms", LargeBinary, nullable=False),
    Index("surefoot_memories_by_key", "owner", "key_digest", unique=True),
    Index("surefoot_memories_in_order", "owner", "number"),
    Index("surefoot_memories_by_expiry", "owner", "expires_at"),
    sqlite_autoincrement=True,
)

vocabulary = Table(
    "surefoot_vocabulary",
    metadata,
    Column("owner", BigInteger, primary_key=True),
    Column("term", BigInteger, primary_key=True),
    Column("uses", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Postings and sketches repeat their memory's expiry, so that a search can skip expired memories without a join.
postings = Table(
    "surefoot_postings",
    metadata,
    Column("owner", BigInteger, primary_key=True),
    Column("term", BigInteger, primary_key=True),
    Column("memory", BigInteger, primary_key=True),
    Column("expires_at", Timestamp),
    sqlite_with_rowid=False,
)

sketches = Table(
    "surefoot_sketches",
    metadata,
    Column("owner", BigInteger, primary_key=True),
    Column("model", BigInteger, primary_key=True),
    Column("memory", BigInteger, primary_key=True),
    Column("expires_at", Timestamp),
    Column("sketch", BITS, nullable=False),
    sqlite_with_rowid=False,
)

vectors = Table(
    "surefoot_vectors",
    metadata,
    Column("memory", BigInteger, primary_key=True),
    Column("model", BigInteger, primary_key=True),
    Column("vector", VECTOR, nullable=False),
)

# Each Temporal namespace has its own rows, so pruning one namespace never deletes a result that another still needs.
results = Table(
    "surefoot_results",
    metadata,
    Column("name", Text, primary_key=True),
    Column("namespace", Text, primary_key=True),
    Column("put_at", Timestamp, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# A row is a waiter (it has `since`), a permit reserved for a waiter, or the permit of a call that has started.
permits = Table(
    "surefoot_turns",
    metadata,
    Column("line", Text, key="queue", primary_key=True),
    Column("ticket", Text, key="name", primary_key=True),
    # The row counts against the concurrency until the first time, and against the rate until the second.
    Column("busy_until", Double, nullable=False),
    Column("counted_until", Double, nullable=False),
    Column("since", Double),
    # A waiter's row holds its task token and its limit, so that a worker which does not know the tool can wake it.
    Column("token", LargeBinary),
    Column("keep", Double),
    Column("starts", Integer),
    Column("concurrency", Integer),
    Index("surefoot_turns_waiting", "since", "queue"),
)

# One row, with a random id. Two processes share a database if they read the same id.
identity = Table("surefoot_identity", metadata, Column("id", Text, primary_key=True))

# A `space` is a Temporal namespace and a scope. `pause` and `caps` hold JSON.
pauses = Table(
    "surefoot_pauses",
    metadata,
    Column("space", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    Column("pause", Text, nullable=False),
)

# The caps that each agent's newest worker declared. They are only for display: a worker enforces its own.
caps = Table(
    "surefoot_caps",
    metadata,
    Column("space", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("caps", Text, nullable=False),
)

# What one call has used of a cap. `holder` is a digest, so the table names no user.
cap_shares = Table(
    "surefoot_cap_shares",
    metadata,
    Column("key", Text, primary_key=True),
    Column("counter", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("tenant", Text),
    Column("run", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    # Set while a model call is in progress, and its cost is not known.
    Column("open_until", Double),
    # The amount is two integers, because SQLite has no exact decimal type.
    Column("whole", BigInteger, nullable=False),
    Column("billionths", BigInteger, nullable=False),
    Index("surefoot_cap_shares_by_holder", "counter", "holder", "at"),
    Index("surefoot_cap_shares_by_expiry", "counter", "holder", "expires_at"),
)

# `key` and `user` are digests. `data` has the terms and the names, and is encrypted if histories are.
standing_approvals = Table(
    "surefoot_standing_approvals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("space", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("tenant", Text),
    Column("user", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("allowed", Integer, nullable=False),
    Column("used", Integer, nullable=False),
    Column("revoked", Boolean, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("surefoot_standing_approvals_by_key", "key", "expires_at"),
)

# `call` is the idempotency key of a call that was counted.
standing_uses = Table(
    "surefoot_standing_uses",
    metadata,
    Column("approval", Text, primary_key=True),
    Column("call", Text, primary_key=True),
)

# The run and the key that the gateway gave to an MCP call. See `gateway/tickets.py`.
tickets = Table(
    "surefoot_tickets",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("caller", Text, nullable=False),
    Column("is_plain_read", Boolean, nullable=False),
    Column("run", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("delivered", Boolean, nullable=False),
    Column("expires_at", Timestamp, nullable=False),
    Index("surefoot_tickets_by_expiry", "expires_at"),
)

# `name` is a digest of the run's id, and `began` is when Temporal started the attempt that writes. See `drafts.py`.
drafts = Table(
    "surefoot_drafts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("began", Timestamp, nullable=False),
    Column("expires_at", Timestamp, nullable=False),
    Column("version", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# `subject` is a digest of the user and tenant. It and `plan` are cleared when the erasure is complete.
erasures = Table(
    "surefoot_erasures",
    metadata,
    Column("id", Text, primary_key=True),
    Column("space", Text, nullable=False),
    Column("at", Timestamp, nullable=False),
    Column("subject", Text),
    Column("plan", LargeBinary),
    Column("audit", LargeBinary, nullable=False),
)


def unexpired(table: Table) -> ColumnElement[bool]:
    """The condition that a row has not expired, by this process's clock."""
    return table.c.expires_at.is_(None) | (table.c.expires_at > datetime.now(UTC))
