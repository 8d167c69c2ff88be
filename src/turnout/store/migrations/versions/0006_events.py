"""Adds rendered fields, the names of map indexes, and the XComs that a backend is yet to purge."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
LONG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _of_task() -> list[Any]:
    return [
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("task_id", TEXT, nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
    ]


def upgrade() -> None:
    op.create_table(
        "turnout_discarded_xcoms",
        sa.Column("id", LONG_ID, nullable=False),
        *_of_task(),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("value", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("turnout_discarded_xcoms_by_task", "turnout_discarded_xcoms", ["run", "task_id", "map_index"])
    op.create_table(
        "turnout_rendered_fields",
        *_of_task(),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("fields", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "turnout_index_names",
        *_of_task(),
        sa.Column("name", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index"),
        sqlite_with_rowid=False,
    )
