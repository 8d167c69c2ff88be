"""Adds the identities of single sign-on, and named tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "turnout_identities",
        sa.Column("username", TEXT, nullable=False),
        sa.Column("issuer", TEXT, nullable=False),
        sa.Column("subject", TEXT, nullable=False),
        sa.Column("logged_in_at", sa.Double()),
        sa.ForeignKeyConstraint(["username"], ["turnout_users.username"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("username"),
        sa.UniqueConstraint("issuer", "subject"),
    )
    op.create_table(
        "turnout_named_tokens",
        sa.Column("username", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("digest", TEXT, nullable=False),
        sa.Column("is_by_command", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
        sa.Column("used_at", sa.Double()),
        sa.ForeignKeyConstraint(["username"], ["turnout_users.username"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("username", "name"),
        sa.UniqueConstraint("digest"),
    )
