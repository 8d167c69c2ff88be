"""Adds the tasks of each version as rows, the task state store, a try's own claim, and an index of queuings."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
LONG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "turnout_version_tasks",
        sa.Column("version_id", sa.Integer(), nullable=False),
        sa.Column("task_id", TEXT, nullable=False),
        sa.Column("operator", TEXT, nullable=False),
        sa.Column("pool", TEXT, nullable=False),
        sa.Column("pool_slots", sa.BigInteger(), nullable=False),
        sa.Column("queue", TEXT, nullable=False),
        sa.Column("priority_weight", sa.BigInteger(), nullable=False),
        sa.Column("retries", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["version_id"], ["turnout_versions.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("version_id", "task_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "turnout_task_state",
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("task_id", TEXT, nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("value", TEXT, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index", "key"),
    )
    op.add_column("turnout_tasks", sa.Column("claim", sa.Text(), nullable=True))
    is_queued = sa.text("state = 'queued'")
    op.create_index(
        "turnout_changes_queued",
        "turnout_changes",
        ["run", "task_id", "map_index"],
        sqlite_where=is_queued,
        postgresql_where=is_queued,
    )
