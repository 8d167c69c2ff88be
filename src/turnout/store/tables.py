"""The schema. A change here needs a migration, and a new REVISION.

Every name starts with `turnout_`, so the tables can share a database with Airflow's. Times are seconds since the epoch.
"""

from enum import Enum
from typing import Any

import msgspec
import sqlalchemy
from sqlalchemy import BigInteger, Boolean, Column, Dialect, Double, ForeignKey, Index, Integer, LargeBinary, Table

from turnout.core.access.permissions import Grant
from turnout.core.approvals.questions import Answer, Question
from turnout.core.assets import AssetEventRecord, AssetSpec
from turnout.core.deadlines import Timers
from turnout.core.events import Deferral, OwedCallback, Progress, Refused, Request
from turnout.core.graph import Graph, Resources, Timing
from turnout.core.lease_info import LeaseInfo
from turnout.core.reasons import Reason
from turnout.core.records import DEFAULT_SOURCE, Stamp
from turnout.core.states import RunState, TaskState
from turnout.core.stream.events import Position
from turnout.core.timetables import Interval

REVISION = "0010"
VERSION_TABLE = "turnout_version"

metadata = sqlalchemy.MetaData()

# Text sorts by its bytes, as in SQLite, whatever the PostgreSQL server's locale.
Text = sqlalchemy.Text().with_variant(sqlalchemy.Text(collation="C"), "postgresql")
# A 64-bit id. SQLite auto-increments only an INTEGER column, which has 64 bits there.
LongId = BigInteger().with_variant(Integer(), "sqlite")


class JsonText(sqlalchemy.TypeDecorator[Any]):
    """A value of the given type, as JSON text."""

    impl = sqlalchemy.Text
    cache_ok = True

    def __init__(self, holds: Any) -> None:
        super().__init__()
        self.holds = holds

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def result_processor(self, dialect: Dialect, coltype: Any) -> Any:
        decode = msgspec.json.Decoder(self.holds).decode
        return lambda text: None if text is None else decode(text)


class EnumText(sqlalchemy.TypeDecorator[Any]):
    """A member of an enum, as plain text, so that a new member needs no migration."""

    impl = sqlalchemy.Text
    cache_ok = True

    def __init__(self, holds: type[Enum]) -> None:
        super().__init__()
        self.holds = holds

    def process_result_value(self, value: Any, dialect: Dialect) -> Enum:
        return self.holds(value)


def _required(name: str, kind: Any, *more: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *more, nullable=False, **options)


def _of_run(**options: Any) -> Column[int]:
    return _required("run", LongId, ForeignKey("turnout_runs.id", ondelete="CASCADE"), **options)


def _task_key() -> list[Column[Any]]:
    of_task = Column("task_id", Text, primary_key=True), Column("map_index", Integer, primary_key=True)
    return [_of_run(primary_key=True), *of_task]


# The files of a source at one moment.
snapshots = Table(
    "turnout_snapshots",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("digest", Text, unique=True),
    _required("source", Text),
    Column("commit_id", Text),
    _required("created_at", Double),
    # Whether it is what a scheduler last saw in the source.
    _required("is_latest", Boolean),
    sqlite_autoincrement=True,
)

file_contents = Table(
    "turnout_file_contents",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("digest", Text, unique=True),
    # Compressed with zlib.
    _required("data", LargeBinary),
    sqlite_autoincrement=True,
)

snapshot_files = Table(
    "turnout_snapshot_files",
    metadata,
    Column("snapshot_id", Integer, ForeignKey(snapshots.c.id, ondelete="CASCADE"), primary_key=True),
    Column("path", Text, primary_key=True),
    _required("content_id", Integer, ForeignKey(file_contents.c.id), index=True),
    _required("is_code", Boolean),
    _required("is_executable", Boolean),
    sqlite_with_rowid=False,
)

# The text of a DAG file. Kept apart from versions, since one file may define a thousand DAGs.
sources = Table(
    "turnout_sources",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("digest", Text, unique=True),
    _required("path", Text),
    _required("root", Text),
    _required("text", Text),
    _required("source", Text, server_default=DEFAULT_SOURCE),
    # The digest of a snapshot.
    Column("snapshot", Text),
    sqlite_autoincrement=True,
)

versions = Table(
    "turnout_versions",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("digest", Text, unique=True),
    _required("dag_id", Text),
    _required("source_id", Integer, ForeignKey(sources.c.id)),
    _required("graph", JsonText(Graph)),
    _required("created_at", Double),
    # Schedulers and workers cache versions by id, so an id must never be reused.
    sqlite_autoincrement=True,
)

# A copy of some of each task's fields in the graph, so that SQL from DAG code can filter and join by them.
version_tasks = Table(
    "turnout_version_tasks",
    metadata,
    Column("version_id", Integer, ForeignKey(versions.c.id, ondelete="CASCADE"), primary_key=True),
    Column("task_id", Text, primary_key=True),
    _required("operator", Text),
    _required("pool", Text),
    _required("pool_slots", BigInteger),
    _required("queue", Text),
    _required("priority_weight", BigInteger),
    _required("retries", Integer),
    sqlite_with_rowid=False,
)

# The DAGs folder as it was last read.
dag_files = Table(
    "turnout_dag_files",
    metadata,
    Column("path", Text, primary_key=True),
    # The stamps of the file, and of every file that its import read.
    _required("stamps", JsonText(tuple[Stamp, ...])),
    _required("variables", JsonText(tuple[str, ...])),
    Column("error", Text),
    _required("parsed_at", Double),
    _required("seconds", Double),
    _required("source", Text, server_default=DEFAULT_SOURCE),
    Column("runs_again_because", Text),
)

source_states = Table(
    "turnout_source_states",
    metadata,
    Column("name", Text, primary_key=True),
    # The folder that the stored paths of the source's files begin with.
    _required("root", Text),
    # The scheduler that has that folder, if it is a checkout.
    Column("owner", Text),
    Column("commit_id", Text),
    _required("checked_at", Double),
    # When a fetch last succeeded.
    Column("fetched_at", Double),
    Column("error", Text),
    # What a limit leaves out of its snapshots.
    Column("warning", Text),
)

dags = Table(
    "turnout_dags",
    metadata,
    Column("dag_id", Text, primary_key=True),
    _required("path", Text, index=True),
    _required("version_id", Integer, ForeignKey(versions.c.id)),
    _required("owners", JsonText(tuple[str, ...])),
    _required("is_paused", Boolean),
    # False once no file defines it. Its runs and its pause stay.
    _required("is_active", Boolean),
    _required("timing", JsonText(Timing)),
    # The interval of the last scheduled run. Kept here, so that deleting old runs does not bring them back.
    Column("last_interval", JsonText(Interval)),
    # A changed row gets the highest serial, so that the scheduler can read only the rows that changed.
    _required("serial", LongId, index=True),
    _required("source", Text, server_default=DEFAULT_SOURCE),
    # When it was added, or last unpaused.
    _required("active_since", Double, server_default="0"),
    # Set if it was not a user who paused it.
    Column("paused_because", Text),
)

backfills = Table(
    "turnout_backfills",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("dag_id", Text),
    _required("from_date", Double),
    _required("to_date", Double),
    _required("max_active_runs", Integer),
    _required("backwards", Boolean),
    _required("reprocess", Text),
    _required("conf", Text),
    _required("is_paused", Boolean),
    _required("created_at", Double),
    Column("user", Text),
    Column("cancelled_at", Double),
    _required("never_begun", Integer, server_default="0"),
    _required("put_back", Integer, server_default="0"),
    sqlite_autoincrement=True,
)

# A database uses a partial index only for a query that has its very condition, with no parameters.
IS_FAILED = sqlalchemy.text("state = 'failed'")
runs = Table(
    "turnout_runs",
    metadata,
    Column("id", LongId, primary_key=True),
    _required("dag_id", Text),
    _required("run_id", Text),
    _required("version_id", Integer, ForeignKey(versions.c.id)),
    _required("run_type", Text),
    _required("state", EnumText(RunState)),
    Column("reason", JsonText(Reason)),
    _required("conf", Text),
    _required("logical_date", Double),
    _required("interval_start", Double),
    _required("interval_end", Double),
    _required("run_after", Double),
    _required("queued_at", Double),
    Column("started_at", Double),
    Column("ended_at", Double),
    _required("triggered_by", Text),
    Column("user", Text),
    Column("note", Text),
    # The process that drives it, or "scheduler" while it waits for one. None after its end and its callback.
    Column("owner", Text),
    Column("backfill_id", Integer, ForeignKey(backfills.c.id)),
    Column("conf_secrets", JsonText(tuple[str, ...])),
    sqlalchemy.UniqueConstraint("dag_id", "run_id"),
    Index("turnout_runs_by_owner", "owner", "state", "dag_id", "backfill_id", "logical_date"),
    Index("turnout_runs_by_date", "dag_id", "logical_date"),
    Index("turnout_runs_by_due", "dag_id", "run_after"),
    Index("turnout_runs_by_start", "dag_id", "started_at"),
    Index("turnout_runs_by_age", "dag_id", "id"),
    Index("turnout_runs_by_state", "dag_id", "state", "logical_date"),
    Index("turnout_runs_by_backfill", "backfill_id", "state"),
    Index("turnout_runs_by_version", "version_id"),
    # With the id in them, PostgreSQL would take these two for the latest runs of one DAG, and read those of all.
    Index("turnout_runs_across_by_date", "logical_date"),
    Index("turnout_runs_across_by_state", "state", "logical_date"),
    Index("turnout_runs_failed_by_end", "ended_at", sqlite_where=IS_FAILED, postgresql_where=IS_FAILED),
    # The id of a deleted run must not be reused, since its tasks' processes may still be running.
    sqlite_autoincrement=True,
)

# Clearings and markings for a run whose owner is alive. The owner deletes a request when it applies it.
# One that it refuses stays, as Refused, until its sender has seen that.
requests = Table(
    "turnout_requests",
    metadata,
    Column("id", Integer, primary_key=True),
    _of_run(index=True),
    _required("event", JsonText(Request | Refused | OwedCallback)),
    sqlite_autoincrement=True,
)

IS_FAILED_TASK = sqlalchemy.text("state IN ('failed', 'upstream_failed')")
tasks = Table(
    "turnout_tasks",
    metadata,
    *_task_key(),
    _required("state", EnumText(TaskState)),
    Column("reason", JsonText(Reason)),
    _required("try_number", Integer),
    _required("max_tries", Integer),
    _required("launch", Integer),
    _required("resumes", Boolean),
    _required("pokes", Integer),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("due_at", Double),
    _required("items", Integer),
    Column("deferral", JsonText(Deferral)),
    Column("claim", JsonText(Resources)),
    Column("progress", JsonText(dict[str, Progress])),
    Index("turnout_tasks_failed", "run", sqlite_where=IS_FAILED_TASK, postgresql_where=IS_FAILED_TASK),
    Index("turnout_tasks_failed_by_end", "ended_at", sqlite_where=IS_FAILED, postgresql_where=IS_FAILED),
    sqlite_with_rowid=False,
)

_QUEUED = sqlalchemy.text("state = 'queued'")
# Every change of state, with its reason. With no task_id, it is the run's.
changes = Table(
    "turnout_changes",
    metadata,
    Column("id", LongId, primary_key=True),
    _of_run(index=True),
    Column("task_id", Text),
    Column("map_index", Integer),
    _required("try_number", Integer),
    _required("state", Text),
    _required("reason", JsonText(Reason)),
    _required("at", Double),
    # The version that the run had, for a change that launches a task.
    Column("version_id", Integer),
    # This index is small: it has only the clearings of runs, and the tries that were sent to workers.
    Index("turnout_changes_queued", "run", "task_id", "map_index", sqlite_where=_QUEUED, postgresql_where=_QUEUED),
)

# The deadlines of a run that are yet to fall due. The row is deleted with the last of them.
deadlines = Table(
    "turnout_deadlines",
    metadata,
    _of_run(primary_key=True),
    # Who checks them: "scheduler" for any, or the command that drives the run.
    _required("owner", Text),
    # The version that they are from.
    _required("version_id", Integer),
    # One that is due before this is dropped.
    _required("not_before", Double),
    _required("timers", JsonText(Timers)),
    # These two follow from the timers.
    Column("due_at", Double),
    _required("needs_code", Boolean),
    Index("turnout_deadlines_by_due", "owner", "due_at"),
    Index("turnout_deadlines_by_need", "owner", "needs_code"),
)

# A task's sla or, with no task_id, the DeadlineAlert at the position `alert`. Each is here once for a run.
missed_deadlines = Table(
    "turnout_missed_deadlines",
    metadata,
    Column("id", LongId, primary_key=True),
    _of_run(index=True),
    Column("task_id", Text),
    Column("alert", Integer),
    Column("name", Text),
    _required("due_at", Double),
    _required("recorded_at", Double, index=True),
    # Who has yet to start its callbacks, as in `deadlines`. None once they have been started.
    Column("owner", Text, index=True),
    sqlite_autoincrement=True,
)

xcoms = Table(
    "turnout_xcoms",
    metadata,
    *_task_key(),
    Column("key", Text, primary_key=True),
    _required("at", Double),
    _required("value", Text),
)

# With an XCom backend: the XComs that a clearing or a retry has deleted, until the task's next try purges them.
discarded_xcoms = Table(
    "turnout_discarded_xcoms",
    metadata,
    Column("id", LongId, primary_key=True),
    _of_run(),
    _required("task_id", Text),
    _required("map_index", Integer),
    _required("key", Text),
    _required("value", Text),
    Index("turnout_discarded_xcoms_by_task", "run", "task_id", "map_index"),
)

# The template fields as a try rendered them: a JSON object, with its secrets masked.
rendered_fields = Table(
    "turnout_rendered_fields",
    metadata,
    *_task_key(),
    _required("try_number", Integer),
    _required("fields", Text),
    sqlite_with_rowid=False,
)

# What map_index_template gave. Unlike rendered fields, a name is kept for as long as its run.
index_names = Table("turnout_index_names", metadata, *_task_key(), _required("name", Text), sqlite_with_rowid=False)

# What tasks have asked people. A row outlives a clearing, and is open only while its launch is awaiting_input.
questions = Table(
    "turnout_questions",
    metadata,
    *_task_key(),
    Column("launch", Integer, primary_key=True),
    _required("try_number", Integer),
    _required("question", JsonText(Question)),
    _required("asked_at", Double),
    Column("answer", JsonText(Answer)),
    # Copies of parts of those two, to search by.
    _required("subject", Text),
    Column("body", Text),
    Column("answered_at", Double),
    Column("answered_by", Text),
)

# Unlike XComs, these outlive a try.
task_state = Table(
    "turnout_task_state",
    metadata,
    *_task_key(),
    Column("key", Text, primary_key=True),
    _required("value", Text),
    Column("expires_at", Double),
)

variables = Table(
    "turnout_variables",
    metadata,
    Column("key", Text, primary_key=True),
    _required("value", Text),
    Column("description", Text),
)

# `password` and `extra` are Fernet tokens if `is_encrypted`.
connections = Table(
    "turnout_connections",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("conn_id", Text, unique=True),
    _required("conn_type", Text),
    Column("description", Text),
    Column("host", Text),
    Column("schema", Text),
    Column("login", Text),
    Column("password", Text),
    Column("port", Integer),
    Column("extra", Text),
    _required("is_encrypted", Boolean),
)

pools = Table(
    "turnout_pools",
    metadata,
    Column("name", Text, primary_key=True),
    _required("slots", Integer),
    _required("description", Text),
    _required("include_deferred", Boolean),
)

# The assets that each DAG names. A key is `uri:...`, `name:...` or `alias:...`.
asset_uses = Table(
    "turnout_asset_uses",
    metadata,
    Column("key", Text, primary_key=True),
    Column("dag_id", Text, primary_key=True, index=True),
    _required("awaits", Boolean),
    Column("declared", JsonText(AssetSpec)),
)

asset_events = Table(
    "turnout_asset_events",
    metadata,
    Column("id", LongId, primary_key=True),
    _required("at", Double, index=True),
    _required("record", JsonText(AssetEventRecord)),
    sqlite_autoincrement=True,
)


def _of_event() -> Column[int]:
    return Column("event", LongId, ForeignKey(asset_events.c.id, ondelete="CASCADE"), primary_key=True, index=True)


asset_event_keys = Table("turnout_asset_event_keys", metadata, Column("key", Text, primary_key=True), _of_event())

_NO_RUN = sqlalchemy.text("run IS NULL")
# The events that a DAG has been waiting for, and the run that they started. With no run, it is still waiting.
asset_deliveries = Table(
    "turnout_asset_deliveries",
    metadata,
    Column("dag_id", Text, primary_key=True),
    _of_event(),
    Column("run", LongId, ForeignKey(runs.c.id, ondelete="CASCADE"), index=True),
    Index("turnout_asset_deliveries_queued", "dag_id", "event", sqlite_where=_NO_RUN, postgresql_where=_NO_RUN),
)

task_notes = Table("turnout_task_notes", metadata, *_task_key(), _required("note", Text))

users = Table(
    "turnout_users",
    metadata,
    Column("username", Text, primary_key=True),
    # The first of the user's roles, or empty if there is none.
    _required("role", Text),
    _required("password_hash", Text),
    _required("more_roles", JsonText(tuple[str, ...]), server_default="[]"),
)

roles = Table(
    "turnout_roles", metadata, Column("name", Text, primary_key=True), _required("grants", JsonText(tuple[Grant, ...]))
)

# The users who log in by single sign-on. Any other is a local user.
identities = Table(
    "turnout_identities",
    metadata,
    Column("username", Text, ForeignKey(users.c.username, ondelete="CASCADE"), primary_key=True),
    _required("issuer", Text),
    _required("subject", Text),
    Column("logged_in_at", Double),
    sqlalchemy.UniqueConstraint("issuer", "subject"),
)

named_tokens = Table(
    "turnout_named_tokens",
    metadata,
    Column("username", Text, ForeignKey(users.c.username, ondelete="CASCADE"), primary_key=True),
    Column("name", Text, primary_key=True),
    _required("digest", Text, unique=True),
    _required("is_by_command", Boolean),
    _required("created_at", Double),
    Column("expires_at", Double),
    Column("used_at", Double),
)

# Tokens that were revoked by logging out. A row stays until its token would have expired.
revoked_tokens = Table(
    "turnout_revoked_tokens", metadata, Column("token_id", Text, primary_key=True), _required("expires_at", Double)
)

# The requests that must not be carried out twice, with the name of what each made.
answered_requests = Table(
    "turnout_answered_requests",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("made", Text),
    _required("expires_at", Double),
    Index("turnout_answered_requests_by_expiry", "expires_at"),
)

# What users have done through the web server and commands. It outlives the runs that it names.
actions = Table(
    "turnout_actions",
    metadata,
    Column("id", LongId, primary_key=True),
    _required("at", Double),
    _required("user", Text),
    _required("what", Text),
    Column("dag_id", Text),
    Column("run_id", Text),
    # The interface, such as "command line".
    Column("source", Text),
    # Every task that it changed, or a line for each field with its old and new value.
    Column("details", Text),
    # Whether `details` is a Fernet token.
    _required("is_encrypted", Boolean, server_default=sqlalchemy.false()),
)

# What holds DAGs up. Each scheduler replaces its own rows, and they count only while it is alive.
problems = Table(
    "turnout_problems",
    metadata,
    Column("id", LongId, primary_key=True),
    _required("owner", Text),
    _required("dag_id", Text),
    _required("kind", Text),
    _required("message", Text),
)

# How far each consumer of the stream of events has come.
cursors = Table(
    "turnout_cursors",
    metadata,
    Column("consumer", Text, primary_key=True),
    # The scheduler or the command whose child feeds it.
    _required("owner", Text),
    _required("position", JsonText(Position)),
    # It has been given all that happened before this time.
    _required("caught_up_to", Double),
    Column("error", Text),
)

# What `migrate import` has brought of each kind, with stamps of the two sides from then.
imported_entries = Table(
    "turnout_imported_entries",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    _required("theirs", Text),
    _required("ours", Text),
)

# Airflow's runs. A row outlives its run, so that what was deleted here is not brought again.
imported_runs = Table(
    "turnout_imported_runs",
    metadata,
    Column("dag_id", Text, primary_key=True),
    Column("run_id", Text, primary_key=True),
    _required("run_type", Text),
    _required("logical_date", Double),
    Column("log_template", Text),
    # Whether it was still going in Airflow at the last import.
    _required("is_left", Boolean),
    # The rest is from when it was last brought, and is empty if it never was.
    Column("imported_at", Double),
    Column("state", Text),
    _required("tasks", Integer),
    _required("tasks_updated_at", Double),
    _required("notes_updated_at", Double),
    _required("has_graph", Boolean),
    Index("turnout_imported_runs_left", "dag_id", "is_left"),
)

imported_events = Table(
    "turnout_imported_events",
    metadata,
    Column("airflow_id", BigInteger, primary_key=True, autoincrement=False),
    Column("at", Double, primary_key=True),
    Column("event", LongId, ForeignKey(asset_events.c.id, ondelete="SET NULL"), index=True),
)

# These two have rows only on PostgreSQL.
leases = Table(
    "turnout_leases",
    metadata,
    Column("owner", Text, primary_key=True),
    _required("expires_at", Double),
    _required("standing", JsonText(LeaseInfo)),
)

assignments = Table(
    "turnout_tickets",
    metadata,
    Column("id", Text, primary_key=True),
    _of_run(index=True),
    _required("task_id", Text),
    _required("map_index", Integer),
    _required("launch", Integer),
    _required("queue", Text),
    # The process that waits for the result. An ended run has no owner, but its tasks may still be stopping.
    _required("owner", Text),
    _required("order", LargeBinary),
    Column("worker", Text, index=True),
    Column("hostname", Text),
    Column("granted_at", Double),
    _required("must_stop", Boolean),
    Column("report", LargeBinary),
    _required("is_lost", Boolean),
    _required("is_over", Boolean),
)

log_parts = Table(
    "turnout_log_parts",
    metadata,
    Column("id", LongId, primary_key=True),
    _of_run(),
    _required("name", Text),
    _required("segment", Text),
    _required("position", BigInteger),
    _required("size", BigInteger),
    Column("data", LargeBinary),
    Column("remote", Text),
    sqlalchemy.UniqueConstraint("segment", "position"),
    Index("turnout_log_parts_by_name", "run", "name"),
)
