"""Reading task instances."""

from dataclasses import replace
from operator import attrgetter
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field, FiniteFloat

from turnout.core.errors import NotFound
from turnout.core.states import TaskState
from turnout.store import searches
from turnout.web.api import task_instances as v2
from turnout.web.api.common import RUN, TASK, NumberInPath, Paging
from turnout.web.api.schemas import TaskInstance, TaskInstances
from turnout.web.api_v1.common import (
    INDEX,
    Batch,
    Dated,
    IndexInPath,
    Json,
    OrderedPage,
    Several,
    Updated,
    or_empty,
    picked,
    router_for,
    translated,
)
from turnout.web.app_state import Db

router = router_for()

_OF_TRY = """task_id task_display_name dag_id dag_run_id map_index state start_date end_date duration try_number
    max_tries pool pool_slots queue priority_weight operator executor_config"""
# Airflow's client requires text for the first two.
_UNKNOWN = {"hostname": "", "unixname": "", "pid": None, "queued_when": None, "executor": None}
_ORDERS_OF_TRIES = {name: attrgetter(name) for name in ("try_number", "state", "start_date", "end_date", "duration")}

_Many = Annotated[list[str] | None, Field(max_length=1000)]


class Lasting(BaseModel):
    duration_gte: FiniteFloat | None = None
    duration_lte: FiniteFloat | None = None


class TaskList(OrderedPage, Dated, Updated, Lasting):
    state: Several = Field([])
    pool: Several = Field([])
    queue: Several = Field([])


class TaskBatch(Batch, Lasting):
    dag_ids: _Many = None
    dag_run_ids: _Many = None
    task_ids: _Many = None
    state: list[str | None] | None = Field(None, max_length=100)
    pool: _Many = None
    queue: _Many = None
    executor: _Many = None


@router.get(f"{RUN}/taskInstances")
def list_task_instances(db: Db, dag_id: str, run_id: str, wanted: Annotated[TaskList, Query()]) -> Json:
    query = wanted.as_v2(v2.TaskFilters)
    return or_empty("task_instances", lambda: _listed(v2.list_task_instances(db, dag_id, run_id, query)))


@router.post("/dags/~/dagRuns/~/taskInstances/list")
def search_task_instances(db: Db, body: TaskBatch) -> Json:
    search = v2.search_of(db, translated(body, v2.Batch))
    return _listed(v2.counted(db, replace(search, limit=body.size(searches.count_tasks(db, search)))))


@router.get(f"{TASK}/listMapped")
def list_mapped(db: Db, dag_id: str, run_id: str, task_id: str, wanted: Annotated[TaskList, Query()]) -> Json:
    return _listed(v2.list_mapped(db, dag_id, run_id, task_id, wanted.as_v2(v2.IndexFilters)))


@router.get(TASK)
@router.get(INDEX)
def get_task_instance(db: Db, dag_id: str, run_id: str, task_id: str, map_index: IndexInPath) -> Json:
    return shown(v2.get_mapped_task_instance(db, dag_id, run_id, task_id, map_index))


@router.get(f"{TASK}/dependencies")
@router.get(f"{INDEX}/dependencies")
def list_dependencies(db: Db, dag_id: str, run_id: str, task_id: str, map_index: IndexInPath) -> v2.Dependencies:
    return v2.list_dependencies(db, dag_id, run_id, task_id, map_index)


@router.get(f"{TASK}/tries")
@router.get(f"{INDEX}/tries")
def list_tries(
    db: Db, dag_id: str, run_id: str, task_id: str, map_index: IndexInPath, wanted: Annotated[OrderedPage, Query()]
) -> Json:
    tries = v2.list_tries(db, dag_id, run_id, task_id, map_index).task_instances
    page = wanted.as_v2(Paging).of(tries, _ORDERS_OF_TRIES)
    return {"task_instances": list(map(_try, page)), "total_entries": len(tries)}


@router.get(f"{TASK}/tries/{{try_number}}")
@router.get(f"{INDEX}/tries/{{try_number}}")
def get_try(db: Db, dag_id: str, run_id: str, task_id: str, map_index: IndexInPath, try_number: NumberInPath) -> Json:
    for each in v2.list_tries(db, dag_id, run_id, task_id, map_index).task_instances:
        if each.try_number == try_number:
            return _try(each)
    raise NotFound(f"{task_id} has no try {try_number} in {run_id}.")


def shown(task: TaskInstance) -> Json:
    lacking = dict.fromkeys(["sla_miss", "trigger", "triggerer_job"])
    # Only Airflow 3 gives the number of an index that has no name.
    name = None if task.rendered_map_index == str(task.map_index) else task.rendered_map_index
    return _try(task) | picked(task, "execution_date note rendered_fields") | lacking | {"rendered_map_index": name}


def _try(task: TaskInstance) -> Json:
    # Airflow 2's client refuses a state that it does not know.
    nearest = {"state": TaskState.DEFERRED.value} if task.state == TaskState.AWAITING_INPUT else {}
    return picked(task, _OF_TRY) | _UNKNOWN | nearest


def _listed(found: TaskInstances) -> Json:
    return {"task_instances": list(map(shown, found.task_instances)), "total_entries": found.total_entries}
