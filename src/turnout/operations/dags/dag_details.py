"""A DAG as Airflow's REST API describes one."""

import hashlib
import os
import time
from datetime import datetime

from msgspec import Struct

from turnout.core import timetables
from turnout.core.records import date_of
from turnout.core.timetables import Custom, Never, Once, Plan
from turnout.store import dags, source_states, versions
from turnout.store.dags import DagRecord, FileRecord
from turnout.store.db.database import Database


class TagDetails(Struct, frozen=True):
    name: str
    dag_id: str
    dag_display_name: str


class DagDetails(Struct, frozen=True, kw_only=True):
    """The fields with defaults stand for features that Turnout does not have. Airflow's clients expect them."""

    dag_id: str
    dag_display_name: str
    is_paused: bool
    is_stale: bool
    last_parsed_time: datetime | None
    last_parse_duration: float | None
    last_expired: None = None
    bundle_name: str
    bundle_version: str | None
    relative_fileloc: str
    fileloc: str
    file_token: str
    description: str | None
    timetable_summary: str | None
    timetable_description: None = None
    timetable_partitioned: bool = False
    timetable_periodic: bool
    is_backfillable: bool
    tags: list[TagDetails]
    owners: list[str]
    max_active_tasks: int
    max_active_runs: int
    max_consecutive_failed_dag_runs: int
    has_task_concurrency_limits: bool
    has_import_errors: bool
    # Whether a try is forked from one import of the file or imports it again, and why.
    import_mode: str | None
    allowed_run_types: None = None
    next_dagrun_logical_date: datetime | None
    next_dagrun_data_interval_start: datetime | None
    next_dagrun_data_interval_end: datetime | None
    next_dagrun_run_after: datetime | None


def describe(db: Database, dag: DagRecord) -> DagDetails:
    version, file, plan = versions.load(db, dag.version_id), dags.file(db, dag.path), next_run(dag)
    graph = version.graph
    is_timed = not isinstance(graph.schedule, Never)
    is_periodic = is_timed and not isinstance(graph.schedule, Once)
    untimed_summary = "Asset" if graph.asset_condition else None
    start, end, run_after = map(date_of, (*plan.interval, plan.run_after)) if plan else (None, None, None)
    return DagDetails(
        dag_id=dag.dag_id,
        dag_display_name=dag.dag_id,
        is_paused=dag.is_paused,
        is_stale=not dag.is_active,
        last_parsed_time=date_of(file.parsed_at) if file else None,
        last_parse_duration=file.seconds if file else None,
        bundle_name=dag.source,
        bundle_version=source_states.commit_of(db, dag.source),
        relative_fileloc=os.path.relpath(dag.path, version.file.root),
        fileloc=dag.path,
        file_token=hashlib.sha256(os.fsencode(dag.path)).hexdigest(),
        description=graph.description,
        timetable_summary=timetables.summary(graph.schedule) if is_timed else untimed_summary,
        timetable_periodic=is_periodic,
        is_backfillable=is_periodic,
        tags=[TagDetails(name, dag.dag_id, dag.dag_id) for name in graph.tags],
        owners=list(dag.owners),
        max_active_tasks=graph.max_active_tasks,
        max_active_runs=graph.max_active_runs,
        max_consecutive_failed_dag_runs=graph.max_failed_runs,
        has_task_concurrency_limits=any(task.claim.most_per_dag or task.claim.most_per_run for task in graph.tasks),
        has_import_errors=bool(file and file.error),
        import_mode=import_mode(file),
        next_dagrun_logical_date=start,
        next_dagrun_data_interval_start=start,
        next_dagrun_data_interval_end=end,
        next_dagrun_run_after=run_after,
    )


def import_mode(file: FileRecord | None) -> str | None:
    if not file or file.error:
        return None
    if file.runs_again_because:
        return f"Each try runs the file again, since {file.runs_again_because}."
    inputs = "files and Variables" if file.variables else "files"
    return f"Tries are forked from one import, which depends on nothing but {inputs} and is repeated if they change."


def next_run(dag: DagRecord) -> Plan | None:
    # A custom timetable can be evaluated only by importing its file, which is too slow for a list of DAGs.
    if not dag.is_active or isinstance(dag.timing.schedule, Custom):
        return None
    return timetables.next_run(dag.timing.schedule, dag.timing.window, dag.last_interval, time.time())
