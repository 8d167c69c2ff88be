"""Adds the source of each DAG file, the state of each source, snapshots, and the version of each try."""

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
        sa.Column("warning", TEXT, nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    op.add_column("turnout_dag_files", sa.Column("runs_again_because", TEXT, nullable=True))
    _add_snapshots()


def _add_snapshots() -> None:
    op.add_column("turnout_sources", sa.Column("snapshot", TEXT, nullable=True))
    op.add_column("turnout_changes", sa.Column("version_id", sa.Integer(), nullable=True))
    op.create_table(
        "turnout_snapshots",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", TEXT, nullable=False),
        sa.Column("source", TEXT, nullable=False),
        sa.Column("commit_id", TEXT, nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("is_latest", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "turnout_file_contents",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", TEXT, nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "turnout_snapshot_files",
        sa.Column("snapshot_id", sa.Integer(), nullable=False),
        sa.Column("path", TEXT, nullable=False),
        sa.Column("content_id", sa.Integer(), nullable=False),
        sa.Column("is_code", sa.Boolean(), nullable=False),
        sa.Column("is_executable", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["content_id"], ["turnout_file_contents.id"]),
        sa.ForeignKeyConstraint(["snapshot_id"], ["turnout_snapshots.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("snapshot_id", "path"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_turnout_snapshot_files_content_id", "turnout_snapshot_files", ["content_id"])
