"""Views that show our tables under the names and columns of Airflow's, for Airflow 2 and 3 at once.

They are not stored, so none can clash with a real Airflow's tables. Each is prepended to a query that names it.
"""

import socket
import time
from collections.abc import Callable

from msgspec import structs
from sqlalchemy import select

from turnout.core import timetables
from turnout.core.assets import AssetSpec
from turnout.core.graph import Resources
from turnout.core.sql import HIDDEN
from turnout.store import asset_searches, assets, dags, pools, tables
from turnout.store.dags import DagRecord
from turnout.store.db.readers import SqlReader


def definition(sql: SqlReader, name: str) -> str:
    """The query behind a view. Airflow 2 calls an asset a dataset."""
    return _VIEWS[name.replace("dataset", "asset")](sql)


def _dag_run(sql: SqlReader) -> str:
    at = sql.timestamp
    return f"""
        SELECT id, dag_id, run_id, state, run_type, run_type IN ('manual', 'operator_triggered') AS external_trigger,
            {at("logical_date")} AS logical_date, {at("logical_date")} AS execution_date,
            {at("interval_start")} AS data_interval_start, {at("interval_end")} AS data_interval_end,
            {at("run_after")} AS run_after, {at("queued_at")} AS queued_at,
            {at("started_at")} AS start_date, {at("ended_at")} AS end_date,
            {at("coalesce(ended_at, started_at, queued_at)")} AS updated_at,
            conf, note, triggered_by, "user" AS triggering_user_name, backfill_id,
            (SELECT count(*) FROM turnout_changes c WHERE c.run = r.id AND c.state = 'queued' AND c.task_id IS NULL
                AND c.at > r.queued_at) AS clear_number
        FROM turnout_runs r
    """


def _task_instance(sql: SqlReader) -> str:
    def resource(column: str, field: str, kind: str) -> str:
        """The try's own value, if task_instance_mutation_hook gave it one, and otherwise the task's."""
        own = f"coalesce(CAST({sql.json_text('t.claim', field)} AS {kind}), {sql.literal(getattr(Resources(), field))})"
        return f"CASE WHEN t.claim IS NULL THEN v.{column} ELSE {own} END AS {column}"

    at, of_task = sql.timestamp, "x.run = r.id AND x.task_id = v.task_id AND x.map_index = coalesce(t.map_index, -1)"
    last_queued = f"FROM turnout_changes x WHERE {of_task} AND x.state = 'queued'"
    # A task that a worker has claimed counts as running, though the run's owner records that a moment later.
    is_begun = f"t.state = 'queued' AND EXISTS (SELECT 1 FROM turnout_tickets x WHERE {of_task} AND x.worker <> '')"
    worker = f"""
        SELECT {sql.json_text("x.reason", "worker")} FROM turnout_changes x WHERE {of_task} AND x.state = 'running'
        AND x.id > (SELECT max(x.id) {last_queued}) ORDER BY x.id LIMIT 1
    """
    # The query starts from the version's tasks, since a run has task rows only once it begins.
    return f"""
        SELECT r.dag_id, r.run_id, v.task_id, coalesce(t.map_index, -1) AS map_index,
        CASE WHEN {is_begun} THEN 'running' ELSE nullif(t.state, 'none') END AS state,
        coalesce(t.try_number, 0) AS try_number, coalesce(t.max_tries, v.retries) AS max_tries,
        {at("r.logical_date")} AS logical_date, {at("r.logical_date")} AS execution_date,
        {at("t.started_at")} AS start_date, {at("t.ended_at")} AS end_date, t.ended_at - t.started_at AS duration,
        coalesce((SELECT {at("max(x.at)")} {last_queued}), {at("t.started_at")}) AS queued_dttm,
        {at("coalesce(t.ended_at, t.started_at, r.queued_at)")} AS updated_at,
        CASE WHEN t.launch > 0 THEN coalesce(({worker}), {sql.literal(socket.gethostname())}) END AS hostname,
        v.operator, {resource("pool", "pool", "text")}, {resource("pool_slots", "slots", "bigint")},
        {resource("queue", "queue", "text")}, {resource("priority_weight", "weight", "bigint")},
        (SELECT x.note FROM turnout_task_notes x WHERE {of_task}) AS note
        FROM turnout_runs r JOIN turnout_version_tasks v ON v.version_id = r.version_id
        LEFT JOIN turnout_tasks t ON t.run = r.id AND t.task_id = v.task_id
    """


def _task_fail(sql: SqlReader) -> str:
    at = sql.timestamp
    return f"""
        SELECT id, dag_id, run_id, task_id, map_index, {at("logical_date")} AS execution_date,
            {at("began")} AS start_date, {at("ended")} AS end_date, CAST(ended - began AS integer) AS duration
        FROM (
            SELECT c.id, r.dag_id, r.run_id, c.task_id, c.map_index, r.logical_date, c.at AS ended,
                (SELECT min(x.at) FROM turnout_changes x WHERE x.run = c.run AND x.task_id = c.task_id
                    AND x.map_index = c.map_index AND x.try_number = c.try_number AND x.state = 'running') AS began
            FROM turnout_runs r JOIN turnout_changes c ON c.run = r.id
            WHERE c.task_id IS NOT NULL AND c.state IN ('failed', 'up_for_retry')
        ) AS failures
    """


def _xcom(sql: SqlReader) -> str:
    at = sql.timestamp
    return f"""
        SELECT r.dag_id, r.run_id, x.task_id, x.map_index, x.key, x.value, r.id AS dag_run_id,
            {at("x.at")} AS timestamp, {at("r.logical_date")} AS logical_date, {at("r.logical_date")} AS execution_date
        FROM turnout_runs r JOIN turnout_xcoms x ON x.run = r.id
    """


def _log(sql: SqlReader) -> str:
    """Even ids are tasks' changes of state, and odd ids are users' actions."""
    at = sql.timestamp
    return f"""
        SELECT 2 * c.id AS id, {at("c.at")} AS dttm, r.dag_id, r.run_id, c.task_id, c.map_index, c.try_number,
            CASE c.state WHEN 'up_for_retry' THEN 'failed' ELSE c.state END AS event,
            {at("r.logical_date")} AS logical_date, {at("r.logical_date")} AS execution_date,
            NULL AS owner, NULL AS extra
        FROM turnout_runs r JOIN turnout_changes c ON c.run = r.id
        WHERE c.try_number > 0 AND c.state IN ('running', 'success', 'failed', 'up_for_retry', 'skipped', 'deferred')
        UNION ALL
        SELECT 2 * a.id + 1, {at("a.at")}, a.dag_id, a.run_id, NULL, NULL, NULL,
            CASE WHEN a.what LIKE '%paused the DAG' THEN 'paused' WHEN a.what = 'triggered a run' THEN 'trigger'
                WHEN a.what LIKE 'cleared %' THEN 'clear' ELSE a.what END,
            NULL, NULL, a."user", a.what
        FROM turnout_actions a
    """


# The DAGs of the folder, and those that have only been run from a file elsewhere.
_ALL_DAGS = """(
    SELECT dag_id, version_id, is_paused, is_active FROM turnout_dags
    UNION ALL
    SELECT dag_id, max(id), false, true FROM turnout_versions
    WHERE dag_id NOT IN (SELECT dag_id FROM turnout_dags) GROUP BY dag_id
) AS d JOIN turnout_versions v ON v.id = d.version_id"""


def _dag(sql: SqlReader) -> str:
    def of_graph(name: str, default: str = "NULL", kind: str = "text") -> str:
        return f"coalesce(CAST({sql.json_text('v.graph', name)} AS {kind}), {default})"

    def planned(column: int) -> str:
        return sql.timestamp(f"CAST(n.column{column} AS double precision)")

    schedules = sql.values([_schedule_of(dag) for dag in dags.active(sql.db)] or [[None] * 6])
    return f"""
        SELECT d.dag_id, d.is_paused, d.is_active, NOT d.is_active AS is_stale, s.path AS fileloc,
            {of_graph("parent")} IS NOT NULL AS is_subdag,
            {sql.timestamp("coalesce(f.parsed_at, v.created_at)")} AS last_parsed_time,
            f.error IS NOT NULL AS has_import_errors,
            (SELECT {"string_agg" if sql.db.is_shared else "group_concat"}(o.value, ', ')
                FROM {sql.json_items("v.graph", "owners")} o) AS owners,
            {of_graph("description")} AS description,
            {of_graph("max_active_tasks", "16", "integer")} AS max_active_tasks,
            {of_graph("max_active_runs", "16", "integer")} AS max_active_runs,
            n.column2 AS schedule_interval, n.column2 AS timetable_summary,
            {planned(3)} AS next_dagrun, {planned(4)} AS next_dagrun_data_interval_start,
            {planned(5)} AS next_dagrun_data_interval_end, {planned(6)} AS next_dagrun_create_after
        FROM {_ALL_DAGS} JOIN turnout_sources s ON s.id = v.source_id
        LEFT JOIN turnout_dag_files f ON f.path = s.path
        LEFT JOIN {schedules} AS n ON n.column1 = d.dag_id
    """


def _schedule_of(dag: DagRecord) -> list[object]:
    schedule = dag.timing.schedule
    if isinstance(schedule, timetables.Never):
        return [dag.dag_id, "Asset" if dag.timing.asset_condition else None, *[None] * 4]
    # The next run of a custom timetable is unknown here, since only its DAG file can work it out.
    is_known = not isinstance(schedule, timetables.Custom)
    plan = timetables.next_run(schedule, dag.timing.window, dag.last_interval, time.time()) if is_known else None
    times = [plan.interval.start, *plan.interval, plan.run_after] if plan else [None] * 4
    return [dag.dag_id, timetables.summary(schedule), *times]


def _dag_tag(sql: SqlReader) -> str:
    tags = sql.json_items("v.graph", "tags")
    return f"SELECT d.dag_id, tag.value AS name FROM {_ALL_DAGS} CROSS JOIN {tags} tag"


def _import_error(sql: SqlReader) -> str:
    return f"""
        SELECT row_number() OVER (ORDER BY path) AS id, {sql.timestamp("parsed_at")} AS timestamp,
            path AS filename, error AS stacktrace
        FROM turnout_dag_files WHERE error IS NOT NULL
    """


def _connection(sql: SqlReader) -> str:
    return f"""
        SELECT id, conn_id, conn_type, description, host, schema, login, port,
            CASE WHEN password <> '' THEN '{HIDDEN}' END AS password,
            CASE WHEN extra <> '' THEN '{HIDDEN}' END AS extra, is_encrypted, is_encrypted AS is_extra_encrypted
        FROM turnout_connections c
    """


def _variable(sql: SqlReader) -> str:
    return f"""
        SELECT row_number() OVER (ORDER BY key) AS id, key, '{HIDDEN}' AS val, description, true AS is_encrypted
        FROM turnout_variables v
    """


def _slot_pool(sql: SqlReader) -> str:
    listed = enumerate(pools.by_name(sql.db).values(), 1)
    rows = sql.values([number, *structs.astuple(pool)] for number, pool in listed)
    return f"""
        SELECT column1 AS id, column2 AS pool, column3 AS slots, column4 AS description, column5 AS include_deferred
        FROM {rows} AS pools
    """


def _asset(sql: SqlReader) -> str:
    """The assets that a DAG declares, and those that have only been updated through an alias."""
    uses = tables.asset_uses
    updated = [each.record.event.asset for each in asset_searches.last_events(sql.db, assets.URI).values()]
    declared = sql.db.execute(select(uses.c.declared).where(uses.c.declared.is_not(None))).scalars()
    specs: dict[str, AssetSpec] = {each.uri: each for each in [*updated, *declared]}
    rows = [[asset_searches.id_of(uri), uri, each.name, each.group, each.extra] for uri, each in specs.items()]
    return f"""
        SELECT CAST(column1 AS bigint) AS id, column2 AS uri, column3 AS name, column4 AS "group", column5 AS extra
        FROM {sql.values(rows or [[None] * 5])} AS assets WHERE column2 IS NOT NULL
    """


def _asset_event(sql: SqlReader) -> str:
    def field(*path: str | int) -> str:
        return sql.json_text("e.record", *path)

    return f"""
        SELECT e.id, a.id AS asset_id, a.id AS dataset_id, {sql.timestamp("e.at")} AS timestamp,
            coalesce({field("event", "extra")}, '{{}}') AS extra,
            {field("source_dag_id")} AS source_dag_id, {field("source_run_id")} AS source_run_id,
            {field("source_task", 0)} AS source_task_id, CAST({field("source_task", 1)} AS integer) AS source_map_index
        FROM turnout_asset_events e JOIN turnout_asset_event_keys k ON k.event = e.id
        JOIN ({_asset(sql)}) AS a ON k.key = 'uri:' || a.uri
    """


def _asset_dag_run_queue(sql: SqlReader) -> str:
    return f"""
        SELECT a.id AS asset_id, a.id AS dataset_id, d.dag_id AS target_dag_id,
            {sql.timestamp("min(e.at)")} AS created_at
        FROM turnout_asset_deliveries d JOIN turnout_asset_events e ON e.id = d.event
        JOIN turnout_asset_event_keys k ON k.event = e.id
        JOIN ({_asset(sql)}) AS a ON k.key = 'uri:' || a.uri
        WHERE d.run IS NULL GROUP BY a.id, d.dag_id
    """


_VIEWS: dict[str, Callable[[SqlReader], str]] = {
    "asset": _asset,
    "asset_dag_run_queue": _asset_dag_run_queue,
    "asset_event": _asset_event,
    "connection": _connection,
    "dag": _dag,
    "dag_run": _dag_run,
    "dag_tag": _dag_tag,
    "import_error": _import_error,
    "log": _log,
    "slot_pool": _slot_pool,
    "task_fail": _task_fail,
    "task_instance": _task_instance,
    "variable": _variable,
    "xcom": _xcom,
}
