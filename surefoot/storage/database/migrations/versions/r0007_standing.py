"""Standing approvals."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, LargeBinary, Text

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "surefoot_standing_approvals",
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
    )
    op.create_index("surefoot_standing_approvals_by_key", "surefoot_standing_approvals", ["key", "expires_at"])
    op.create_table(
        "surefoot_standing_uses",
        Column("approval", Text, primary_key=True),
        Column("call", Text, primary_key=True),
    )
