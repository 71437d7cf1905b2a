"""The record: journals, and the rows that are derived from them."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

from surefoot.storage.database.columns import SERIAL

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "surefoot_records",
        Column("space", BigInteger, primary_key=True, autoincrement=False),
        Column("namespace", Text, nullable=False),
        Column("scope", Text, nullable=False),
        Column("caught_up_to", Double),
    )
    op.create_table(
        "surefoot_unread",
        Column("execution", Text, primary_key=True),
        Column("space", BigInteger, nullable=False),
        Column("workflow", Text, nullable=False),
    )
    _journals()
    _derived()


def _journals() -> None:
    op.create_table(
        "surefoot_runs",
        Column("number", SERIAL, primary_key=True),
        Column("space", BigInteger, nullable=False),
        Column("namespace", Text, nullable=False),
        Column("id", Text, nullable=False),
        Column("started_at", Double, nullable=False),
        Column("erased", Boolean, nullable=False),
        Column("place", Double),
        Column("agent", Text),
        Column("status", Text),
        Column("stop_reason", Text),
        Column("user", BigInteger),
        Column("tenant", BigInteger),
        Column("by", BigInteger),
        Column("key_id", Text),
        Column("asking", Boolean),
        Column("memo", Text),
        Column("data", LargeBinary),
    )
    op.create_index("surefoot_runs_by_id", "surefoot_runs", ["id", "started_at"])
    op.create_index("surefoot_runs_by_key", "surefoot_runs", ["space", "key_id"])
    op.create_index("surefoot_runs_in_order", "surefoot_runs", ["space", "place", "number", "started_at"])
    for name in ("agent", "status", "stop_reason", "user", "tenant", "by", "asking"):
        op.create_index(f"surefoot_runs_by_{name}", "surefoot_runs", ["space", name, "place", "number"])
    op.create_table(
        "surefoot_executions",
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
    )
    op.create_index("surefoot_executions_by_run", "surefoot_executions", ["run"])
    op.create_index("surefoot_executions_by_end", "surefoot_executions", ["ended_at"])
    op.create_table(
        "surefoot_entries",
        Column("execution", Text, primary_key=True),
        Column("start", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )


def _derived() -> None:
    op.create_table(
        "surefoot_audit",
        Column("run", BigInteger, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("space", BigInteger, nullable=False),
        Column("at", Double, nullable=False),
        Column("tool", Text, nullable=False),
        Column("version", Text),
        Column("in_effect", Boolean, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_index("surefoot_audit_in_order", "surefoot_audit", ["space", "at", "run", "position"])
    for name in ("tool", "version"):
        op.create_index(f"surefoot_audit_by_{name}", "surefoot_audit", ["space", name, "at", "run", "position"])
    op.create_table(
        "surefoot_spending",
        Column("run", BigInteger, primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("space", BigInteger, nullable=False),
        Column("at", Double, nullable=False),
        Column("day", Text, nullable=False),
        Column("model", Text),
        Column("version", Text),
        Column("tokens", BigInteger, nullable=False),
        Column("usd", Double),
    )
    op.create_index("surefoot_spending_in_order", "surefoot_spending", ["space", "at"])
    op.create_table(
        "surefoot_run_terms",
        Column("term", BigInteger, primary_key=True),
        Column("run", BigInteger, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_index("surefoot_run_terms_by_run", "surefoot_run_terms", ["run"])
