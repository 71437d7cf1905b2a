"""Stored results."""

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "surefoot_results",
        Column("name", Text, primary_key=True),
        Column("namespace", Text, primary_key=True),
        Column("put_at", BigInteger, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
