"""Adds the questions that tasks ask people, with their answers."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
LONG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "turnout_questions",
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("task_id", TEXT, nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("launch", sa.Integer(), nullable=False),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.Column("answer", sa.Text(), nullable=True),
        sa.Column("subject", TEXT, nullable=False),
        sa.Column("body", TEXT, nullable=True),
        sa.Column("answered_at", sa.Double(), nullable=True),
        sa.Column("answered_by", TEXT, nullable=True),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index", "launch"),
    )
