"""The DAGs' own rows: each arrives paused, with its schedule just past what Airflow has run."""

import os

from turnout.core.graph import Graph
from turnout.core.records import DagFile
from turnout.core.timetables import Interval
from turnout.operations.migrate import serialized_dags
from turnout.operations.migrate.recorded import Dag, History
from turnout.operations.migrate.report import Report
from turnout.store import dags, imports, runs, versions
from turnout.store.db.database import Database
from turnout.store.imports import ImportedRun

# The kind of the entry that says that a DAG has been paused, though its history has yet to be imported.
_PAUSED = "paused DAG"
_AUTOMATIC = ("scheduled", "backfill")


def pause(db: Database, history: History, chosen: list[Dag]) -> None:
    """Pauses each DAG once. Those that stay in Airflow are paused too, since their files are now in our folder."""
    moving = {dag.dag_id for dag in chosen}
    with db.transaction():
        imported, paused = imports.entries(db, imports.DAG), imports.entries(db, _PAUSED)
        for dag in history.dags.values():
            if dag.dag_id in moving:
                if dag.dag_id not in imported:
                    _pause(db, history, dag, imports.DAG)
            elif dag.has_own_file and dag.dag_id not in paused and not runs.latest(db, dag.dag_id):
                _pause(db, history, dag, _PAUSED)
    # This comes before any history, so that no interval can run twice after an interrupted import.
    for dag in chosen:
        move_schedule(db, history, dag.dag_id)


def move_schedule(db: Database, history: History, dag_id: str) -> None:
    last = history.last_scheduled(dag_id)
    with db.transaction():
        if last and (dag := dags.get(db, dag_id)):
            theirs = last.interval(dag.timing.schedule)
            if not dag.last_interval or dag.last_interval < theirs:
                _set_last_interval(db, dag, theirs)


def reopen_intervals(db: Database, dag_id: str, deleted: list[ImportedRun], report: Report) -> None:
    """For runs that were deleted in Airflow before they ended. Call it in a transaction, and then `move_schedule`."""
    dates = {run.logical_date: run.run_id for run in deleted if run.run_type == "scheduled"}
    last = next(iter(runs.find(db, dag_id, run_types=_AUTOMATIC, limit=1)), None)
    dag = dags.get(db, dag_id)
    if dag and dag.last_interval and dag.last_interval.start in dates:
        _set_last_interval(db, dag, Interval(last.interval_start, last.interval_end) if last else None)
    report.remarks += [
        f"{dag_id} {run_id} was deleted in Airflow before it ended, and later runs follow it. To run it here: "
        "turnout backfill create"
        for date, run_id in dates.items()
        if last and date < last.logical_date
    ]


def _pause(db: Database, history: History, dag: Dag, kind: str) -> None:
    if not dags.get(db, dag.dag_id):
        path, text = dag.path or f"{dag.dag_id}.py", serialized_dags.source_code(history.airflow, dag.dag_id)
        graph = Graph(dag_id=dag.dag_id, dialect=2 if history.airflow.major == 2 else 3, paused_at_creation=True)
        versions.save(db, graph, DagFile(path, text or "", os.path.dirname(path)))
    dags.set_paused(db, dag.dag_id, True)
    imports.put_entry(db, kind, dag.dag_id, imports.Stamps())


def _set_last_interval(db: Database, dag: dags.DagRecord, interval: Interval | None) -> None:
    dags.set_last_interval(db, dag.dag_id, interval)
    # This has a running scheduler read the DAG's row again.
    dags.set_paused(db, dag.dag_id, dag.is_paused)
