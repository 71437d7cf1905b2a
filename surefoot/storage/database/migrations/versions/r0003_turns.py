"""Permits under rate and concurrency limits. The table keeps their earlier name, "turns"."""

from alembic import op
from sqlalchemy import Column, Double, Integer, LargeBinary, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "surefoot_turns",
        Column("line", Text, primary_key=True),
        Column("ticket", Text, primary_key=True),
        Column("busy_until", Double, nullable=False),
        Column("counted_until", Double, nullable=False),
        Column("since", Double),
        Column("token", LargeBinary),
        Column("keep", Double),
        Column("starts", Integer),
        Column("concurrency", Integer),
    )
    op.create_index("surefoot_turns_waiting", "surefoot_turns", ["since", "line"])
