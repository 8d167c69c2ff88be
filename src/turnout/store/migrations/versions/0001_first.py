"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
LONG_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "turnout_actions",
        sa.Column("id", LONG_ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("user", TEXT, nullable=False),
        sa.Column("what", TEXT, nullable=False),
        sa.Column("dag_id", TEXT, nullable=True),
        sa.Column("run_id", TEXT, nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "turnout_asset_events",
        sa.Column("id", LONG_ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_turnout_asset_events_at"), "turnout_asset_events", ["at"], unique=False)
    op.create_table(
        "turnout_asset_uses",
        sa.Column("key", TEXT, nullable=False),
        sa.Column("dag_id", TEXT, nullable=False),
        sa.Column("awaits", sa.Boolean(), nullable=False),
        sa.Column("declared", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("key", "dag_id"),
    )
    op.create_index(op.f("ix_turnout_asset_uses_dag_id"), "turnout_asset_uses", ["dag_id"], unique=False)
    op.create_table(
        "turnout_backfills",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("dag_id", TEXT, nullable=False),
        sa.Column("from_date", sa.Double(), nullable=False),
        sa.Column("to_date", sa.Double(), nullable=False),
        sa.Column("max_active_runs", sa.Integer(), nullable=False),
        sa.Column("backwards", sa.Boolean(), nullable=False),
        sa.Column("reprocess", TEXT, nullable=False),
        sa.Column("conf", TEXT, nullable=False),
        sa.Column("is_paused", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "turnout_connections",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("conn_id", TEXT, nullable=False),
        sa.Column("conn_type", TEXT, nullable=False),
        sa.Column("description", TEXT, nullable=True),
        sa.Column("host", TEXT, nullable=True),
        sa.Column("schema", TEXT, nullable=True),
        sa.Column("login", TEXT, nullable=True),
        sa.Column("password", TEXT, nullable=True),
        sa.Column("port", sa.Integer(), nullable=True),
        sa.Column("extra", TEXT, nullable=True),
        sa.Column("is_encrypted", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("conn_id"),
    )
    op.create_table(
        "turnout_dag_files",
        sa.Column("path", TEXT, nullable=False),
        sa.Column("stamps", sa.Text(), nullable=False),
        sa.Column("variables", sa.Text(), nullable=False),
        sa.Column("error", TEXT, nullable=True),
        sa.Column("parsed_at", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("path"),
    )
    op.create_table(
        "turnout_leases",
        sa.Column("owner", TEXT, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("standing", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("owner"),
    )
    op.create_table(
        "turnout_pools",
        sa.Column("name", TEXT, nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("description", TEXT, nullable=False),
        sa.Column("include_deferred", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "turnout_revoked_tokens",
        sa.Column("token_id", TEXT, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("token_id"),
    )
    op.create_table(
        "turnout_sources",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", TEXT, nullable=False),
        sa.Column("path", TEXT, nullable=False),
        sa.Column("root", TEXT, nullable=False),
        sa.Column("text", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "turnout_users",
        sa.Column("username", TEXT, nullable=False),
        sa.Column("role", TEXT, nullable=False),
        sa.Column("password_hash", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("username"),
    )
    op.create_table(
        "turnout_variables",
        sa.Column("key", TEXT, nullable=False),
        sa.Column("value", TEXT, nullable=False),
        sa.Column("description", TEXT, nullable=True),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "turnout_asset_event_keys",
        sa.Column("key", TEXT, nullable=False),
        sa.Column("event", LONG_ID, nullable=False),
        sa.ForeignKeyConstraint(["event"], ["turnout_asset_events.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key", "event"),
    )
    op.create_index(op.f("ix_turnout_asset_event_keys_event"), "turnout_asset_event_keys", ["event"], unique=False)
    op.create_table(
        "turnout_versions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", TEXT, nullable=False),
        sa.Column("dag_id", TEXT, nullable=False),
        sa.Column("source_id", sa.Integer(), nullable=False),
        sa.Column("graph", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["source_id"],
            ["turnout_sources.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "turnout_dags",
        sa.Column("dag_id", TEXT, nullable=False),
        sa.Column("path", TEXT, nullable=False),
        sa.Column("version_id", sa.Integer(), nullable=False),
        sa.Column("owners", sa.Text(), nullable=False),
        sa.Column("is_paused", sa.Boolean(), nullable=False),
        sa.Column("is_active", sa.Boolean(), nullable=False),
        sa.Column("timing", sa.Text(), nullable=False),
        sa.Column("last_interval", sa.Text(), nullable=True),
        sa.Column("serial", LONG_ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["version_id"],
            ["turnout_versions.id"],
        ),
        sa.PrimaryKeyConstraint("dag_id"),
    )
    op.create_index(op.f("ix_turnout_dags_path"), "turnout_dags", ["path"], unique=False)
    op.create_index(op.f("ix_turnout_dags_serial"), "turnout_dags", ["serial"], unique=False)
    op.create_table(
        "turnout_runs",
        sa.Column("id", LONG_ID, nullable=False),
        sa.Column("dag_id", TEXT, nullable=False),
        sa.Column("run_id", TEXT, nullable=False),
        sa.Column("version_id", sa.Integer(), nullable=False),
        sa.Column("run_type", TEXT, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("conf", TEXT, nullable=False),
        sa.Column("logical_date", sa.Double(), nullable=False),
        sa.Column("interval_start", sa.Double(), nullable=False),
        sa.Column("interval_end", sa.Double(), nullable=False),
        sa.Column("run_after", sa.Double(), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("triggered_by", TEXT, nullable=False),
        sa.Column("user", TEXT, nullable=True),
        sa.Column("note", TEXT, nullable=True),
        sa.Column("owner", TEXT, nullable=True),
        sa.Column("backfill_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["backfill_id"],
            ["turnout_backfills.id"],
        ),
        sa.ForeignKeyConstraint(
            ["version_id"],
            ["turnout_versions.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("dag_id", "run_id"),
        sqlite_autoincrement=True,
    )
    op.create_index("turnout_runs_by_age", "turnout_runs", ["dag_id", "id"], unique=False)
    op.create_index("turnout_runs_by_backfill", "turnout_runs", ["backfill_id", "state"], unique=False)
    op.create_index("turnout_runs_by_date", "turnout_runs", ["dag_id", "logical_date"], unique=False)
    op.create_index("turnout_runs_by_due", "turnout_runs", ["dag_id", "run_after"], unique=False)
    op.create_index(
        "turnout_runs_by_owner",
        "turnout_runs",
        ["owner", "state", "dag_id", "backfill_id", "logical_date"],
        unique=False,
    )
    op.create_index("turnout_runs_by_start", "turnout_runs", ["dag_id", "started_at"], unique=False)
    op.create_index("turnout_runs_by_state", "turnout_runs", ["dag_id", "state", "logical_date"], unique=False)
    op.create_index("turnout_runs_by_version", "turnout_runs", ["version_id"], unique=False)
    op.create_table(
        "turnout_asset_deliveries",
        sa.Column("dag_id", TEXT, nullable=False),
        sa.Column("event", LONG_ID, nullable=False),
        sa.Column("run", LONG_ID, nullable=True),
        sa.ForeignKeyConstraint(["event"], ["turnout_asset_events.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("dag_id", "event"),
    )
    op.create_index(op.f("ix_turnout_asset_deliveries_event"), "turnout_asset_deliveries", ["event"], unique=False)
    op.create_index(op.f("ix_turnout_asset_deliveries_run"), "turnout_asset_deliveries", ["run"], unique=False)
    op.create_table(
        "turnout_changes",
        sa.Column("id", LONG_ID, nullable=False),
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("task_id", TEXT, nullable=True),
        sa.Column("map_index", sa.Integer(), nullable=True),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("state", TEXT, nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_turnout_changes_run"), "turnout_changes", ["run"], unique=False)
    op.create_table(
        "turnout_log_parts",
        sa.Column("id", LONG_ID, nullable=False),
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("segment", TEXT, nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=True),
        sa.Column("remote", TEXT, nullable=True),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("segment", "position"),
    )
    op.create_index("turnout_log_parts_by_name", "turnout_log_parts", ["run", "name"], unique=False)
    op.create_table(
        "turnout_requests",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_turnout_requests_run"), "turnout_requests", ["run"], unique=False)
    op.create_table(
        "turnout_task_notes",
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("task_id", TEXT, nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("note", TEXT, nullable=False),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index"),
    )
    op.create_table(
        "turnout_tasks",
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("task_id", TEXT, nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("max_tries", sa.Integer(), nullable=False),
        sa.Column("launch", sa.Integer(), nullable=False),
        sa.Column("resumes", sa.Boolean(), nullable=False),
        sa.Column("pokes", sa.Integer(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("items", sa.Integer(), nullable=False),
        sa.Column("deferral", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "turnout_tickets",
        sa.Column("id", TEXT, nullable=False),
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("task_id", TEXT, nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("launch", sa.Integer(), nullable=False),
        sa.Column("queue", TEXT, nullable=False),
        sa.Column("owner", TEXT, nullable=False),
        sa.Column("order", sa.LargeBinary(), nullable=False),
        sa.Column("worker", TEXT, nullable=True),
        sa.Column("hostname", TEXT, nullable=True),
        sa.Column("granted_at", sa.Double(), nullable=True),
        sa.Column("must_stop", sa.Boolean(), nullable=False),
        sa.Column("report", sa.LargeBinary(), nullable=True),
        sa.Column("is_lost", sa.Boolean(), nullable=False),
        sa.Column("is_over", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_turnout_tickets_run"), "turnout_tickets", ["run"], unique=False)
    op.create_index(op.f("ix_turnout_tickets_worker"), "turnout_tickets", ["worker"], unique=False)
    op.create_table(
        "turnout_xcoms",
        sa.Column("run", LONG_ID, nullable=False),
        sa.Column("task_id", TEXT, nullable=False),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("value", TEXT, nullable=False),
        sa.ForeignKeyConstraint(["run"], ["turnout_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index", "key"),
    )
