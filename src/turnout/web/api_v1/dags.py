"""DAGs, their tasks and their import errors."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated

from fastapi import Query
from msgspec.structs import asdict
from pydantic import Field

from turnout.core import assets, timetables
from turnout.core.access.permissions import Permission
from turnout.core.graph import Graph
from turnout.core.records import date_of
from turnout.core.states import RunState
from turnout.core.timetables import DeltaIntervals, DeltaTrigger, Never
from turnout.operations.dags import dag_details, stored
from turnout.operations.runs import delete
from turnout.store import searches, versions
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database
from turnout.store.searches import Search
from turnout.web.api import dags as v2
from turnout.web.api import filters
from turnout.web.api.common import DAG, NumberInPath, Pattern
from turnout.web.api.runs import conflict_if_running
from turnout.web.api_v1.common import (
    Fields,
    Json,
    Masked,
    OrderedPage,
    Page,
    Several,
    Wanted,
    picked,
    plain,
    router_for,
)
from turnout.web.app_state import Db
from turnout.web.auth.access import AsDagDeleter, AsUser, AsUserOfSomeDag

router = router_for()

_OF_DAG = """dag_id dag_display_name is_paused last_parsed_time last_expired fileloc file_token owners description
    timetable_description max_active_tasks max_active_runs max_consecutive_failed_dag_runs has_task_concurrency_limits
    has_import_errors next_dagrun_data_interval_start next_dagrun_data_interval_end"""
_OF_DETAILS = """catchup concurrency start_date end_date is_paused_upon_creation timezone doc_md
    render_template_as_native_obj"""
_OF_TASK = """task_id task_display_name operator_name trigger_rule downstream_task_ids is_mapped depends_on_past
    wait_for_downstream retries pool pool_slots priority_weight weight_rule extra_links"""
_OF_IMPORT_ERROR = "import_error_id timestamp filename stack_trace"
_OF_RELATIVE_DELTA = """years months days leapdays hours minutes seconds microseconds year month day hour minute second
    microsecond"""


class SomeDags(Page):
    tags: Several = Field([])
    only_active: bool = True
    dag_id_pattern: Pattern = None


class DagList(SomeDags, OrderedPage, Fields):
    paused: bool | None = None


class DagsToPause(SomeDags, Masked):
    # It has no default, so that a request cannot pause every DAG by leaving it out.
    dag_id_pattern: Pattern


class TaskOrder(Wanted):
    order_by: str = "task_id"


class StatsOf(Wanted):
    dag_ids: Several


@router.get("/dags")
def list_dags(db: Db, wanted: Annotated[DagList, Query()]) -> Json:
    page, total = _matching(db, wanted)
    return {"dags": [wanted.only(_dag(db, dag)) for dag in page], "total_entries": total}


@router.patch("/dags")
def pause_dags(actor: AsUserOfSomeDag, db: Db, body: v2.Pausing, wanted: Annotated[DagsToPause, Query()]) -> Json:
    """As in Airflow, it matches only the DAGs that the user may edit."""
    page, total = _matching(db, wanted, lambda dag_id: actor.can(Permission.EDIT, dag_id))
    return {"dags": [pause_dag(actor, db, dag.dag_id, body, wanted) for dag in page], "total_entries": total}


@router.get(DAG)
def get_dag(db: Db, dag_id: str, wanted: Annotated[Fields, Query()]) -> Json:
    return wanted.only(_dag(db, stored.dag(db, dag_id)))


@router.patch(DAG)
def pause_dag(actor: AsUser, db: Db, dag_id: str, body: v2.Pausing, wanted: Annotated[Masked, Query()]) -> Json:
    v2.pause_dag(actor, db, dag_id, body, wanted.for_body(body))
    return _dag(db, stored.dag(db, dag_id))


@router.delete(DAG, status_code=204)
def delete_dag(actor: AsDagDeleter, db: Db, dag_id: str) -> None:
    stored.version(db, dag_id)
    with conflict_if_running():
        delete.delete_dag(actor, db, dag_id)


@router.get(f"{DAG}/details")
def get_dag_details(db: Db, dag_id: str, wanted: Annotated[Fields, Query()]) -> Json:
    details, dag = v2.get_dag_details(db, dag_id), stored.dag(db, dag_id)
    graph = versions.load(db, dag.version_id).graph
    more = {
        "params": _params(graph),
        "dag_run_timeout": None if graph.timeout is None else _time_delta(timedelta(seconds=graph.timeout)),
        "dataset_expression": graph.asset_condition and _expression(graph.asset_condition),
        "last_parsed": plain(details["last_parsed_time"]),
        "orientation": "LR",
        "template_searchpath": None,
    }
    return wanted.only(_dag(db, dag) | picked(details, _OF_DETAILS) | more)


@router.get(f"{DAG}/tasks")
def list_tasks(db: Db, dag_id: str, wanted: Annotated[TaskOrder, Query()]) -> Json:
    tasks = _tasks(stored.version(db, dag_id).graph, v2.list_tasks(db, dag_id, wanted.order_by).tasks)
    return {"tasks": tasks, "total_entries": len(tasks)}


@router.get(f"{DAG}/tasks/{{task_id}}")
def get_task(db: Db, dag_id: str, task_id: str) -> Json:
    return _tasks(stored.version(db, dag_id).graph, [v2.get_task(db, dag_id, task_id)])[0]


@router.get("/dagStats")
def count_runs_by_state(db: Db, wanted: Annotated[StatsOf, Query()]) -> Json:
    def count(dag_id: str, state: RunState) -> Json:
        search = Search(list(filters.among(dag_id=[dag_id], state=[state])))
        return {"state": state, "count": searches.count_runs(db, search)}

    found = [
        {"dag_id": each, "stats": [count(each, state) for state in RunState]} for each in sorted({*wanted.dag_ids})
    ]
    return {"dags": found, "total_entries": len(found)}


@router.get("/importErrors")
def list_import_errors(db: Db, wanted: Annotated[OrderedPage, Query()]) -> Json:
    found = v2.list_import_errors(db, wanted.as_v2(v2.ImportFilters))
    errors = [picked(each, _OF_IMPORT_ERROR) for each in found.import_errors]
    return {"import_errors": errors, "total_entries": found.total_entries}


@router.get("/importErrors/{import_error_id}")
def get_import_error(db: Db, import_error_id: NumberInPath) -> Json:
    return picked(v2.get_import_error(db, import_error_id), _OF_IMPORT_ERROR)


def _matching(db: Database, wanted: SomeDags, admits: Callable[[str], bool] = bool) -> tuple[list[DagRecord], int]:
    """Returns a page and the total. Airflow 2 lists no subdag, and the id of one has a dot."""
    query = wanted.as_v2(v2.DagFilters, exclude_stale=wanted.only_active)
    found = [dag for dag in v2.matching(db, query) if admits(dag.dag_id)]
    found = [dag for dag in found if "." not in dag.dag_id or not versions.load(db, dag.version_id).graph.parent]
    return query.page_of(found), len(found)


def _dag(db: Database, dag: DagRecord) -> Json:
    details, graph = dag_details.describe(db, dag), versions.load(db, dag.version_id).graph
    return picked(asdict(details), _OF_DAG) | {
        "is_active": dag.is_active,
        "is_subdag": bool(graph.parent),
        "root_dag_id": graph.parent,
        "tags": [{"name": name} for name in graph.tags],
        "schedule_interval": _schedule_interval(graph),
        "next_dagrun": plain(details.next_dagrun_logical_date),
        "next_dagrun_create_after": plain(details.next_dagrun_run_after),
        "default_view": "grid",
        **dict.fromkeys(["last_pickled", "pickle_id", "scheduler_lock"]),
    }


def _schedule_interval(graph: Graph) -> Json | None:
    match graph.schedule:
        case Never():
            return {"__type": "CronExpression", "value": "Dataset"} if graph.asset_condition else None
        case DeltaIntervals(every) | DeltaTrigger(every):
            if isinstance(delta := every.delta, timedelta):
                return _time_delta(delta)
            return {"__type": "RelativeDelta"} | {name: getattr(delta, name) for name in _OF_RELATIVE_DELTA.split()}
    return {"__type": "CronExpression", "value": timetables.summary(graph.schedule)}


def _time_delta(delta: timedelta | v2.TimeDelta | None) -> Json | None:
    if delta is None:
        return None
    return {"__type": "TimeDelta", "days": delta.days, "seconds": delta.seconds, "microseconds": delta.microseconds}


def _params(graph: Graph) -> Json:
    return {name: {"__class": "airflow.models.param.Param", **param} for name, param in v2.params_of(graph).items()}


def _expression(condition: assets.Condition) -> object:
    match condition:
        case assets.AllOf(terms) | assets.AnyOf(terms):
            return {"all" if isinstance(condition, assets.AllOf) else "any": list(map(_expression, terms))}
        case assets.Alias(name):
            return {"alias": name}
        case assets.ByName(name):
            return name
    return condition.uri


def _tasks(graph: Graph, tasks: list[v2.Task]) -> list[Json]:
    """A task's owner, params and dates are not stored, so each has those of its DAG."""
    queues = {task.task_id: task.claim.queue for task in graph.tasks}
    of_dag = {
        "owner": ", ".join(graph.owners),
        "params": _params(graph),
        "start_date": plain(date_of(graph.window.start)),
        "end_date": plain(date_of(graph.window.end)),
    }
    return [
        picked(task, _OF_TASK)
        | of_dag
        | {
            "class_ref": {"class_name": task.operator_name, "module_path": ""},
            "queue": queues.get(task.task_id),
            "retry_delay": _time_delta(task.retry_delay),
            "execution_timeout": _time_delta(task.execution_timeout),
            "retry_exponential_backoff": bool(task.retry_exponential_backoff),
            "template_fields": [],
            "doc_md": None,
            "ui_color": "#fff",
            "ui_fgcolor": "#000",
        }
        for task in tasks
    ]
