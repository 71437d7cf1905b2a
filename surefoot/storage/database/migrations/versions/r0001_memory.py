"""Long-term memory: owners, memories, the keyword index and vectors."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text
from sqlalchemy.exc import NotSupportedError, OperationalError, ProgrammingError

from surefoot.storage.database.columns import BITS, SERIAL, VECTOR

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "surefoot_owners",
        Column("number", SERIAL, primary_key=True),
        Column("digest", Text, nullable=False),
        Column("agent", Text, nullable=False),
        Column("user", Text, nullable=False),
        Column("size", BigInteger, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("surefoot_owners_by_digest", "surefoot_owners", ["digest"], unique=True)
    op.create_table(
        "surefoot_memories",
        Column("number", SERIAL, primary_key=True),
        Column("owner", BigInteger, nullable=False),
        Column("key_digest", Text, nullable=False),
        Column("id", Text, nullable=False),
        Column("version", Integer, nullable=False),
        Column("kind", Text, nullable=False),
        Column("written_at", BigInteger, nullable=False),
        Column("expires_at", BigInteger),
        Column("key", Text, nullable=False),
        Column("text", Text, nullable=False),
        Column("source", Text, nullable=False),
        Column("writer", Text, nullable=False),
        Column("terms", LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("surefoot_memories_by_key", "surefoot_memories", ["owner", "key_digest"], unique=True)
    op.create_index("surefoot_memories_in_order", "surefoot_memories", ["owner", "number"])
    op.create_index("surefoot_memories_by_expiry", "surefoot_memories", ["owner", "expires_at"])
    op.create_table(
        "surefoot_vocabulary",
        Column("owner", BigInteger, primary_key=True),
        Column("term", BigInteger, primary_key=True),
        Column("uses", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "surefoot_postings",
        Column("owner", BigInteger, primary_key=True),
        Column("term", BigInteger, primary_key=True),
        Column("memory", BigInteger, primary_key=True),
        Column("expires_at", BigInteger),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "surefoot_sketches",
        Column("owner", BigInteger, primary_key=True),
        Column("model", BigInteger, primary_key=True),
        Column("memory", BigInteger, primary_key=True),
        Column("expires_at", BigInteger),
        Column("sketch", BITS, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "surefoot_vectors",
        Column("memory", BigInteger, primary_key=True),
        Column("model", BigInteger, primary_key=True),
        Column("vector", VECTOR if _has_vectors() else Text, nullable=False),
    )


def _has_vectors() -> bool:
    """Only memory by meaning needs pgvector. Without it the column is text, until `require_pgvector` changes it."""
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        try:
            with connection.begin_nested():
                op.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except (NotSupportedError, OperationalError, ProgrammingError):
            return False
    return True
