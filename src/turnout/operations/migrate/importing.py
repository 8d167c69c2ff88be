"""`migrate import`: the order of its steps. All that can refuse comes before anything is written."""

from collections.abc import Collection
from dataclasses import dataclass

from turnout import interpreters, settings
from turnout.control import owners
from turnout.core.errors import UserError
from turnout.core.records import SCHEDULER
from turnout.interpreters import probe
from turnout.operations.migrate import arrival, configuration, entries, links
from turnout.operations.migrate.asset_events import EventImporter
from turnout.operations.migrate.configuration import NotCopied
from turnout.operations.migrate.installation import Installation
from turnout.operations.migrate.recorded import Dag, History
from turnout.operations.migrate.report import Progress, Report
from turnout.operations.migrate.run_import import RunImporter
from turnout.operations.migrate.trial import load_dags
from turnout.operations.workspace import Workspace
from turnout.setting_names import Name
from turnout.store import dags
from turnout.store.db.database import Database

# What Turnout has no place for, by table.
_NOT_KEPT = {
    "log": "audit log lines",
    "_xcom_archive": "archived pickled XComs",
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
    secret_variables: list[str]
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
    with configuration.without_airflows_own(airflow):
        not_copied, added = configuration.not_copied(airflow), configuration.missing(airflow)
        probe.examine(interpreters.default() if interpreters.is_named() else airflow.python)
        configuration.write(added)
        with Workspace() as workspace:
            entries.store(db := workspace.db, found, report)
            load_dags(workspace, progress)
            defined = {dag.dag_id for dag in dags.active(db)}
            chosen = [dag for dag in chosen if dag.runs or dag.dag_id in defined or dag.has_own_file]
            arrival.pause(db, history, chosen)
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
        configuration.secret_variables(airflow),
        [dag.dag_id for dag in chosen],
        [dag.dag_id for dag in chosen if dag.is_active and not dag.is_paused],
        [dag.dag_id for dag in chosen if dag.dag_id not in defined and dag.has_own_file],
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


def _import_history(db: Database, history: History, chosen: list[Dag], report: Report, progress: Progress) -> None:
    events = EventImporter(db, history.airflow, report)
    events.catch_up(progress)
    done, total = 0, sum(dag.runs for dag in chosen)
    for dag in chosen:
        for count in RunImporter(db, history, events, dag.dag_id, report).run():
            progress("Importing runs", done := done + count, total)
        events.import_pending(dag.dag_id)
        # Airflow may have made another run meanwhile.
        arrival.move_schedule(db, history, dag.dag_id)


def _count_what_is_not_kept(airflow: Installation, report: Report) -> None:
    for table in filter(airflow.has, _NOT_KEPT):
        (count,) = airflow.column(f"SELECT count(*) FROM (SELECT 1 AS one FROM {table} LIMIT {_MOST_COUNTED}) counted")
        if count:
            what = f"{'or more ' * (count == _MOST_COUNTED)}{_NOT_KEPT[table]}"
            report.leave(what, "Turnout does not import them", count=count)
