"""The SQL condition for a memory that has not expired, by this process's clock."""

from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Table


def unexpired(table: Table) -> ColumnElement[bool]:
    return table.c.expires_at.is_(None) | (table.c.expires_at > datetime.now(UTC))
