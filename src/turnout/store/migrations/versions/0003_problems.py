"""Adds the problems that schedulers report, an index of failed tasks, and a reason for what a marked run skipped.

Also adds the requests that have been answered, and the secrets in a run's conf.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
LONG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "turnout_problems",
        sa.Column("id", LONG_ID, nullable=False),
        sa.Column("owner", TEXT, nullable=False),
        sa.Column("dag_id", TEXT, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("message", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    is_failed = sa.text("state IN ('failed', 'upstream_failed')")
    op.create_index(
        "turnout_tasks_failed", "turnout_tasks", ["run"], sqlite_where=is_failed, postgresql_where=is_failed
    )
    # A task that was skipped by marking its run as failed had the run's own reason, and ended at the same instant.
    op.execute(
        """
        UPDATE turnout_tasks SET reason = replace(reason, '{"kind"\\:"Marked"', '{"kind"\\:"RunMarkedFailed"')
        WHERE state = 'skipped' AND reason LIKE '{"kind"\\:"Marked"%' AND EXISTS (
            SELECT 1 FROM turnout_changes c
            WHERE c.run = turnout_tasks.run AND c.task_id IS NULL AND c.state = 'failed'
                AND c.reason = turnout_tasks.reason AND c.at = turnout_tasks.ended_at
        )
        """
    )
    op.create_table(
        "turnout_answered_requests",
        sa.Column("digest", TEXT, nullable=False),
        sa.Column("made", TEXT, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("turnout_answered_requests_by_expiry", "turnout_answered_requests", ["expires_at"])
    op.add_column("turnout_runs", sa.Column("conf_secrets", sa.Text(), nullable=True))
