"""`migrate import`: the order of its steps. All that can refuse comes before anything is written."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass

from turnout import interpreters, settings
from turnout.control import owners
from turnout.core.errors import UserError
from turnout.core.graph import Graph
from turnout.core.records import SCHEDULER, DagFile
from turnout.interpreters import probe
from turnout.operations.migrate import asset_events, configuration, entries, links
from turnout.operations.migrate.configuration import NotCopied
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.recorded import Dag, History
from turnout.operations.migrate.report import Progress, Report
from turnout.operations.migrate.run_import import RunImporter
from turnout.operations.migrate.trial import load_dags
from turnout.operations.workspace import Workspace
from turnout.setting_names import Name
from turnout.store import dags, imports, runs, versions
from turnout.store.db.database import Database

# The kind of the entry that says that a DAG has been paused, though its history has yet to be imported.
_PAUSED = "paused DAG"
# What Turnout has no place for, by table.
_NOT_KEPT = {
    "log": "audit log lines",
    "sla_miss": "SLA miss records",
    "rendered_task_instance_fields": "rendered templates",
    "backfill": "backfill records",
    "deadline": "deadlines",
    "hitl_detail": "human-in-the-loop requests",
    "task_state_store": "task state values",
    "asset_state_store": "asset state values",
    "asset_partition_dag_run": "asset partitions",
}
_MOST_COUNTED = 10**6


@dataclass
class Outcome:
    report: Report
    settings_file: str
    written: list[Name]
    not_copied: list[NotCopied]
    # Variables of this shell that would point Turnout at what is Airflow's.
    colliding_variables: list[str]
    dag_ids: list[str]
    # Of those, the ones that Airflow would still run, and the ones that no file defines here.
    unpaused_in_airflow: list[str]
    not_loaded: list[str]
    # The DAGs that have not been imported, each with how it is linked to one that has.
    linked: dict[str, str]


def run(airflow: Installation, dag_ids: Collection[str], progress: Progress) -> Outcome:
    _require_own_home(airflow)
    history, report = History(airflow), Report()
    chosen = history.chosen(dag_ids)
    found = [*entries.read(airflow, report), *entries.read_users(airflow, report)]
    with configuration.without(airflow.variables):
        not_copied, added = configuration.not_copied(airflow), configuration.missing(airflow)
        probe.examine(interpreters.default() if interpreters.is_named() else airflow.python)
        configuration.write(added)
        with Workspace() as workspace:
            entries.store(db := workspace.db, found, report)
            load_dags(workspace, progress)
            defined = {dag.dag_id for dag in dags.active(db)}
            chosen = [dag for dag in chosen if dag.runs or dag.dag_id in defined or _may_load_later(dag)]
            _arrive(db, history, chosen)
            _import_history(db, history, chosen, report, progress)
            linked = links.left_behind(db, airflow) if dag_ids else {}
        owners.wake(SCHEDULER)
    _count_what_is_not_kept(airflow, report)
    return Outcome(
        report,
        str(settings.config_file()),
        sorted(added),
        not_copied,
        configuration.colliding_variables(airflow),
        [dag.dag_id for dag in chosen],
        [dag.dag_id for dag in chosen if dag.is_active and not dag.is_paused],
        [dag.dag_id for dag in chosen if dag.dag_id not in defined and _may_load_later(dag)],
        linked,
    )


def _require_own_home(airflow: Installation) -> None:
    is_shared = settings.home().resolve() == airflow.home.resolve()
    if is_shared or settings.config_file() != settings.home() / "airflow.cfg":
        which = "home" if is_shared else "airflow.cfg, by AIRFLOW_CONFIG"
        raise UserError(
            f"Turnout would use Airflow's {which}, and must have its own. Set this here, and wherever you start "
            "Turnout from now on: export TURNOUT_HOME=~/turnout"
        )


def _may_load_later(dag: Dag) -> bool:
    """Airflow's own examples never will."""
    return bool(dag.is_active) and not re.search(r"-packages/airflow/.*example_dags/", dag.path or "")


def _arrive(db: Database, history: History, chosen: list[Dag]) -> None:
    """Pauses each DAG once, and moves its schedule past what Airflow has run, before any of its history is here.

    The DAGs that stay in Airflow are paused too, since their files are now in the DAGs folder here.
    """
    last_intervals = {dag.dag_id: history.last_interval(dag.dag_id) for dag in chosen}
    others = [dag for dag in history.dags.values() if dag.dag_id not in last_intervals and _may_load_later(dag)]
    with db.transaction():
        imported, paused = imports.entries(db, imports.DAG), imports.entries(db, _PAUSED)
        for dag in others:
            if dag.dag_id not in paused and not runs.latest(db, dag.dag_id):
                _pause(db, history, dag, _PAUSED)
        for dag in chosen:
            if dag.dag_id not in imported:
                _pause(db, history, dag, imports.DAG)
            ours, theirs = dags.get(db, dag.dag_id), last_intervals[dag.dag_id]
            if ours and theirs and (not ours.last_interval or ours.last_interval < theirs):
                dags.set_last_interval(db, dag.dag_id, theirs)
                # This has a running scheduler read the DAG's row again.
                dags.set_paused(db, dag.dag_id, ours.is_paused)


def _pause(db: Database, history: History, dag: Dag, kind: str) -> None:
    if not dags.get(db, dag.dag_id):
        path = dag.path or f"{dag.dag_id}.py"
        graph = Graph(dag_id=dag.dag_id, dialect=2 if history.airflow.major == 2 else 3, paused_at_creation=True)
        versions.save(db, graph, DagFile(path, history.code_of(dag) or "", os.path.dirname(path)))
    dags.set_paused(db, dag.dag_id, True)
    imports.put_entry(db, kind, dag.dag_id, imports.Stamps())


def _import_history(db: Database, history: History, chosen: list[Dag], report: Report, progress: Progress) -> None:
    asset_events.import_events(db, history.airflow, report, progress)
    done, total = 0, sum(dag.runs for dag in chosen)
    for dag in chosen:
        ours = dags.get(db, dag.dag_id)
        assert ours is not None
        version = versions.load(db, ours.version_id)
        for count in RunImporter(db, history, version, report, is_defined=bool(version.graph.tasks)).run():
            progress("Importing runs", done := done + count, total)
        asset_events.import_pending(db, history.airflow, dag.dag_id, report)


def _count_what_is_not_kept(airflow: Installation, report: Report) -> None:
    for table in filter(airflow.has, _NOT_KEPT):
        (count,) = airflow.column(f"SELECT count(*) FROM (SELECT 1 AS one FROM {table} LIMIT {_MOST_COUNTED}) counted")
        if count:
            what = f"{'or more ' * (count == _MOST_COUNTED)}{_NOT_KEPT[table]}"
            report.leave(what, "Turnout does not import them", count=count)
