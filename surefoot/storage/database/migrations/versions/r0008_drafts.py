"""The drafts of replies that are being streamed."""

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary, Text

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "surefoot_drafts",
        Column("name", Text, primary_key=True),
        Column("began", BigInteger, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
        Column("version", Text, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
