"""The gateway's tickets, by which a repeated MCP call joins the first."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "surefoot_tickets",
        Column("digest", Text, primary_key=True),
        Column("caller", Text, nullable=False),
        Column("is_plain_read", Boolean, nullable=False),
        Column("run", Text, nullable=False),
        Column("key", Text, nullable=False),
        Column("delivered", Boolean, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
    )
    op.create_index("surefoot_tickets_by_expiry", "surefoot_tickets", ["expires_at"])
