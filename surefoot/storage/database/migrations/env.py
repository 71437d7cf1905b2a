"""Alembic runs this file, on the connection that `upgrade.apply` hands it."""

from alembic import context

from surefoot.storage.database.upgrade import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
