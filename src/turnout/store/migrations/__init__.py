"""Alembic's migrations. Revisions are numbered in order, from 0001."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from turnout.store import task_rows


def upgrade(connection: Connection, revision: str = "head") -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, revision)
    if revision == "head":
        # This uses the current code, which needs the current tables, so it cannot be part of a migration.
        task_rows.add_missing(connection)
