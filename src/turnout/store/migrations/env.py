"""Run by Alembic, inside the caller's transaction."""

from alembic import context

from turnout.store import tables

context.configure(connection=context.config.attributes["connection"], version_table=tables.VERSION_TABLE)
context.run_migrations()
