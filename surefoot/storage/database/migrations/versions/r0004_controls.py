"""The database's identity, pauses, caps and erasures."""

import secrets

from alembic import op
from sqlalchemy import BigInteger, Column, Double, LargeBinary, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    identity = op.create_table("surefoot_identity", Column("id", Text, primary_key=True))
    op.bulk_insert(identity, [{"id": secrets.token_hex(6)}])
    op.create_table(
        "surefoot_pauses",
        Column("space", Text, primary_key=True),
        Column("target", Text, primary_key=True),
        Column("pause", Text, nullable=False),
    )
    op.create_table(
        "surefoot_caps",
        Column("space", Text, primary_key=True),
        Column("agent", Text, primary_key=True),
        Column("caps", Text, nullable=False),
    )
    op.create_table(
        "surefoot_cap_shares",
        Column("key", Text, primary_key=True),
        Column("counter", Text, primary_key=True),
        Column("holder", Text, nullable=False),
        Column("tenant", Text),
        Column("run", Text, nullable=False),
        Column("at", Double, nullable=False),
        Column("expires_at", Double, nullable=False),
        Column("open_until", Double),
        Column("whole", BigInteger, nullable=False),
        Column("billionths", BigInteger, nullable=False),
    )
    op.create_index("surefoot_cap_shares_by_holder", "surefoot_cap_shares", ["counter", "holder", "at"])
    op.create_index("surefoot_cap_shares_by_expiry", "surefoot_cap_shares", ["counter", "holder", "expires_at"])
    op.create_table(
        "surefoot_erasures",
        Column("id", Text, primary_key=True),
        Column("space", Text, nullable=False),
        Column("at", BigInteger, nullable=False),
        Column("subject", Text),
        Column("plan", LargeBinary),
        Column("audit", LargeBinary, nullable=False),
    )
