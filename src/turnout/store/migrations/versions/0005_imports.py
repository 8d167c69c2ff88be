"""Adds the records of what has been imported from Airflow."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
LONG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "turnout_imported_entries",
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("theirs", TEXT, nullable=False),
        sa.Column("ours", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("kind", "name"),
    )
    op.create_table(
        "turnout_imported_runs",
        sa.Column("dag_id", TEXT, nullable=False),
        sa.Column("run_id", TEXT, nullable=False),
        sa.Column("run_type", TEXT, nullable=False),
        sa.Column("logical_date", sa.Double(), nullable=False),
        sa.Column("log_template", TEXT, nullable=True),
        sa.Column("is_left", sa.Boolean(), nullable=False),
        sa.Column("imported_at", sa.Double(), nullable=True),
        sa.Column("state", TEXT, nullable=True),
        sa.Column("tasks", sa.Integer(), nullable=False),
        sa.Column("tasks_updated_at", sa.Double(), nullable=False),
        sa.Column("notes_updated_at", sa.Double(), nullable=False),
        sa.Column("has_graph", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("dag_id", "run_id"),
    )
    op.create_index("turnout_imported_runs_left", "turnout_imported_runs", ["dag_id", "is_left"])
    op.create_table(
        "turnout_imported_events",
        sa.Column("airflow_id", sa.BigInteger(), nullable=False, autoincrement=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("event", LONG_ID, nullable=True),
        sa.ForeignKeyConstraint(["event"], ["turnout_asset_events.id"], ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("airflow_id", "at"),
    )
    op.create_index("ix_turnout_imported_events_event", "turnout_imported_events", ["event"])
