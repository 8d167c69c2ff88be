"""Adds what events, deadlines, rendered fields and the pages across DAGs store."""

import time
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
    op.create_table(
        "turnout_cursors",
        sa.Column("consumer", TEXT, nullable=False),
        sa.Column("owner", TEXT, nullable=False),
        sa.Column("position", sa.Text(), nullable=False),
        sa.Column("caught_up_to", sa.Double(), nullable=False),
        sa.Column("error", TEXT, nullable=True),
        sa.PrimaryKeyConstraint("consumer"),
    )
    op.add_column("turnout_backfills", sa.Column("user", TEXT, nullable=True))
    op.add_column("turnout_backfills", sa.Column("cancelled_at", sa.Double(), nullable=True))
    for name in ("never_begun", "put_back"):
        op.add_column("turnout_backfills", sa.Column(name, sa.Integer(), nullable=False, server_default="0"))
    no_run = sa.text("run IS NULL")
    op.create_index(
        "turnout_asset_deliveries_queued",
        "turnout_asset_deliveries",
        ["dag_id", "event"],
        sqlite_where=no_run,
        postgresql_where=no_run,
    )
    _add_deadlines()
    _add_for_pages_across_dags()


def _add_for_pages_across_dags() -> None:
    op.create_index("turnout_runs_across_by_date", "turnout_runs", ["logical_date"])
    op.create_index("turnout_runs_across_by_state", "turnout_runs", ["state", "logical_date"])
    is_failed = sa.text("state = 'failed'")
    for table in ("turnout_runs", "turnout_tasks"):
        name = f"{table}_failed_by_end"
        op.create_index(name, table, ["ended_at"], sqlite_where=is_failed, postgresql_where=is_failed)
    op.create_index("ix_turnout_missed_deadlines_recorded_at", "turnout_missed_deadlines", ["recorded_at"])
    op.add_column("turnout_actions", sa.Column("source", TEXT, nullable=True))
    op.add_column("turnout_actions", sa.Column("details", TEXT, nullable=True))
    op.add_column("turnout_actions", sa.Column("is_encrypted", sa.Boolean(), nullable=False, server_default=sa.false()))


def _add_deadlines() -> None:
    op.add_column("turnout_dags", sa.Column("active_since", sa.Double(), nullable=False, server_default="0"))
    op.execute(sa.text("UPDATE turnout_dags SET active_since = :now").bindparams(now=time.time()))
    op.add_column("turnout_dags", sa.Column("paused_because", TEXT, nullable=True))
    op.create_table(
        "turnout_deadlines",
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("owner", TEXT, nullable=False),
        sa.Column("version_id", sa.Integer(), nullable=False),
        sa.Column("not_before", sa.Double(), nullable=False),
        sa.Column("timers", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("needs_code", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run"),
    )
    op.create_index("turnout_deadlines_by_due", "turnout_deadlines", ["owner", "due_at"])
    op.create_index("turnout_deadlines_by_need", "turnout_deadlines", ["owner", "needs_code"])
    op.create_table(
        "turnout_missed_deadlines",
        sa.Column("id", LONG_ID, nullable=False),
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("task_id", TEXT, nullable=True),
        sa.Column("alert", sa.Integer(), nullable=True),
        sa.Column("name", TEXT, nullable=True),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("recorded_at", sa.Double(), nullable=False),
        sa.Column("owner", TEXT, nullable=True),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_turnout_missed_deadlines_run", "turnout_missed_deadlines", ["run"])
    op.create_index("ix_turnout_missed_deadlines_owner", "turnout_missed_deadlines", ["owner"])
