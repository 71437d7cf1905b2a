"""Adds pgvector to a PostgreSQL database that was set up without it. Only memory by meaning needs it."""

from sqlalchemy import text
from sqlalchemy.exc import NotSupportedError, OperationalError, ProgrammingError

from surefoot.core.errors import SurefootError
from surefoot.storage.database.engine import Database, is_sqlite, lock

_IS_TEXT = text(
    "SELECT atttypid = 'text'::regtype FROM pg_attribute"
    " WHERE attrelid = 'surefoot_vectors'::regclass AND attname = 'vector'"
)


def require_pgvector(database: Database) -> None:
    with database.writing() as connection:
        lock(connection, "pgvector", 60)
        if is_sqlite(connection) or not connection.scalar(_IS_TEXT):
            return
        try:
            connection.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector")
        except (NotSupportedError, OperationalError, ProgrammingError) as error:
            cause = str(error.orig).partition("\n")[0]
            raise SurefootError(
                f"Memory by meaning needs pgvector, which could not be added to the database: {cause}. Install "
                "pgvector 0.7 or newer on the server, and have a superuser run CREATE EXTENSION vector in this "
                "database. Or unset SUREFOOT_EMBEDDINGS, to recall by keywords alone."
            ) from None
        connection.exec_driver_sql("ALTER TABLE surefoot_vectors ALTER vector TYPE vector USING vector::vector")
