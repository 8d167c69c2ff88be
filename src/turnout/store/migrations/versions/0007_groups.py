"""Adds what a group has used of its retries and its timeout, and a task of its total_timeout."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("turnout_tasks", sa.Column("progress", sa.Text(), nullable=True))
