"""Adds the source of each DAG file, and the state of each source."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    for table in ("turnout_sources", "turnout_dag_files", "turnout_dags"):
        op.add_column(table, sa.Column("source", TEXT, nullable=False, server_default="dags-folder"))
    op.create_table(
        "turnout_source_states",
        sa.Column("name", TEXT, nullable=False),
        sa.Column("root", TEXT, nullable=False),
        sa.Column("owner", TEXT, nullable=True),
        sa.Column("commit_id", TEXT, nullable=True),
        sa.Column("checked_at", sa.Double(), nullable=False),
        sa.Column("fetched_at", sa.Double(), nullable=True),
        sa.Column("error", TEXT, nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
