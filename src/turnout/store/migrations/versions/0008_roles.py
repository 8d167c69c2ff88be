"""Adds a team's own roles, and lets a user have several."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("turnout_users", sa.Column("more_roles", sa.Text(), nullable=False, server_default="[]"))
    op.create_table(
        "turnout_roles",
        sa.Column("name", TEXT, nullable=False),
        sa.Column("grants", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
