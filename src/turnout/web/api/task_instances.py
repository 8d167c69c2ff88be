"""Reading task instances."""

from collections.abc import Collection
from dataclasses import replace
from typing import Annotated

from fastapi import Query
from msgspec import structs
from pydantic import BaseModel, Field

from turnout.core.errors import NotFound, UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, RunState, TaskState
from turnout.operations.dags import stored
from turnout.operations.runs import explain, tries, try_versions
from turnout.store import changes, runs, searches, versions
from turnout.store.db.database import Database
from turnout.store.searches import Condition, Search
from turnout.web.api import filters
from turnout.web.api.common import EVERY, RUN, TASK, Body, Count, Index, NumberInPath, router_for
from turnout.web.api.schemas import Serializer, TaskInstance, TaskInstances
from turnout.web.app_state import Db

router = router_for("Task instances")

_Many = Annotated[list[str] | None, Field(max_length=1000)]
# For each version of a DAG, the ids of the tasks that meet the filters, or None if all do.
_TasksByVersion = dict[int, frozenset[str] | None]
_PATTERNS_ON_GRAPHS = ("task_display_name", "pool_name", "queue_name", "operator_name")


@filters.adding(patterns=["dag_id", "run_id", "rendered_map_index", *_PATTERNS_ON_GRAPHS], dates=["updated_at"])
class IndexFilters(filters.CursorPaging, filters.Bounds):
    state: list[str] = Field([], max_length=100, description="`none` for no state.")
    pool: list[str] = Field([], max_length=100)
    map_index: list[Index] = Field([], max_length=1000)
    try_number: list[Count] = Field([], max_length=100)
    version_number: list[Count] = Field([], max_length=100)
    queue: list[str] = Field([], max_length=100)
    operator: list[str] = Field([], max_length=100)
    task_group_id: str | None = None

    def of_run(self) -> list[Condition]:
        patterns = filters.patterns(self, dag_id="dag_id", run_id="run_id")
        return [*patterns, *filters.among(version_number=self.version_number)]

    @property
    def needs_graphs(self) -> bool:
        named = self.pool or self.queue or self.operator or self.task_group_id
        return bool(named) or any(any(self.choices(name)) for name in _PATTERNS_ON_GRAPHS)

    def tasks_in(self, graph: Graph) -> frozenset[str]:
        """Returns the tasks that meet the filters on attributes that are in the graph, and not in a task's row."""
        return frozenset(
            task.task_id
            for task in graph.tasks_in(self.task_group_id)
            if (not self.pool or task.claim.pool in self.pool)
            and (not self.queue or task.claim.queue in self.queue)
            and (not self.operator or task.operator in self.operator)
            and self.admits(task_display_name=task.task_id, operator_name=task.operator)
            and self.admits(pool_name=task.claim.pool, queue_name=task.claim.queue)
        )


class TaskFilters(IndexFilters):
    task_id: str | None = None


class Batch(Body, filters.Bounds):
    dag_ids: _Many = None
    dag_run_ids: _Many = None
    task_ids: _Many = None
    state: Annotated[list[str | None] | None, Field(max_length=100)] = None
    pool: _Many = None
    queue: _Many = None
    executor: _Many = None
    order_by: str | None = None
    page_limit: Count = 100
    page_offset: Count = 0


class Dependency(BaseModel):
    name: str
    reason: str


class Dependencies(BaseModel):
    dependencies: list[Dependency]


@router.get(f"{RUN}/taskInstances")
def list_task_instances(db: Db, dag_id: str, run_id: str, wanted: Annotated[TaskFilters, Query()]) -> TaskInstances:
    """`~` stands for every DAG or every run."""
    return _listed(db, dag_id, run_id, wanted.task_id, wanted)


@router.post("/dags/~/dagRuns/~/taskInstances/list")
def search_task_instances(db: Db, body: Batch) -> TaskInstances:
    return counted(db, search_of(db, body))


def search_of(db: Database, body: Batch) -> Search:
    if body.executor:
        raise UserError("Turnout cannot filter this list by executor.")
    order_by = [body.order_by] if body.order_by else []
    paging = IndexFilters.model_construct(
        limit=body.page_limit, order_by=order_by, pool=body.pool or [], queue=body.queue or []
    )
    states = [state or TaskState.PENDING.value for state in body.state or ()]
    named = filters.among(dag_id=body.dag_ids, run_id=body.dag_run_ids, task_id=body.task_ids, state=states)
    order, among = paging.order(searches.TASK_FIELDS), _by_version(db, body.dag_ids, paging)
    return Search([*body.bounds(), *named], order, paging.size, body.page_offset, among)


@router.get(f"{TASK}/listMapped")
def list_mapped(
    db: Db, dag_id: str, run_id: str, task_id: str, wanted: Annotated[IndexFilters, Query()]
) -> TaskInstances:
    run = stored.run(db, dag_id, run_id)
    if not stored.task_spec(versions.load(db, run.version_id).graph, task_id).expansion:
        raise NotFound(f"{task_id} is not mapped.")
    return _listed(db, dag_id, run_id, task_id, wanted, Condition("map_index", "gte", 0))


@router.get(f"{TASK}/tries")
def list_tries(db: Db, dag_id: str, run_id: str, task_id: str, map_index: Index = UNMAPPED) -> TaskInstances:
    run = stored.run(db, dag_id, run_id)
    task = stored.task(db, run, task_id, map_index)
    history = changes.of_task(db, run.id, task.key)
    had = try_versions.of_tries(history)
    return Serializer(db).tasks(
        [
            (structs.replace(run, version_id=had.get((each.key, each.try_number), run.version_id)), each)
            for each in tries.of_task(task, history) or [task]
        ]
    )


@router.get(f"{TASK}/dependencies")
def list_dependencies(db: Db, dag_id: str, run_id: str, task_id: str, map_index: Index = UNMAPPED) -> Dependencies:
    """What a task waits for. For one that has ended, see `why`."""
    run = stored.run(db, dag_id, run_id)
    task = stored.task(db, run, task_id, map_index)
    if task.state.finished or task.state is TaskState.RUNNING:
        return Dependencies(dependencies=[])
    name = "Trigger Rule" if task.state is TaskState.PENDING and run.state is RunState.RUNNING else "Scheduling"
    causes = explain.explain(db, run, task_id, map_index).causes
    return Dependencies(dependencies=[Dependency(name=name, reason=cause.text) for cause in causes])


@router.get(TASK)
def get_task_instance(db: Db, dag_id: str, run_id: str, task_id: str) -> TaskInstance:
    return get_mapped_task_instance(db, dag_id, run_id, task_id, UNMAPPED)


@router.get(f"{TASK}/{{map_index}}")
def get_mapped_task_instance(db: Db, dag_id: str, run_id: str, task_id: str, map_index: NumberInPath) -> TaskInstance:
    run = stored.run(db, dag_id, run_id)
    return Serializer(db).task(run, stored.task(db, run, task_id, map_index))


def _listed(
    db: Database, dag_id: str, run_id: str, task_id: str | None, wanted: IndexFilters, *more: Condition
) -> TaskInstances:
    dag_ids, order = filters.named(dag_id), wanted.order(searches.TASK_FIELDS)
    if EVERY not in (dag_id, run_id):
        run = stored.run(db, dag_id, run_id)
        if run.state is RunState.QUEUED and not more and not runs.instances(db, run.id):
            return _of_unstarted(db, run, task_id, wanted)
    elif dag_id != EVERY:
        stored.version(db, dag_id)
    named = [
        *filters.among(dag_id=dag_ids, run_id=filters.named(run_id), task_id=filters.named(task_id)),
        *filters.patterns(wanted, rendered_map_index="rendered_map_index"),
        *filters.among(state=wanted.state, map_index=wanted.map_index, try_number=wanted.try_number),
    ]
    among = _by_version(db, dag_ids, wanted)
    search = Search([*wanted.bounds(), *wanted.of_run(), *named, *more], order, wanted.size, wanted.offset, among)
    if wanted.cursor is None:
        return counted(db, search)
    size, skipped = wanted.size, wanted.position("skip")
    found = searches.find_tasks(db, replace(search, limit=size + 1, offset=skipped))
    cursor = f"skip-{skipped + size}" if len(found) > size > 0 else None
    return Serializer(db).tasks(found[:size]).model_copy(update={"total_entries": None, "next_cursor": cursor})


def counted(db: Database, search: Search) -> TaskInstances:
    page = Serializer(db).tasks(searches.find_tasks(db, search))
    return page.model_copy(update={"total_entries": searches.count_tasks(db, search)})


def _of_unstarted(db: Database, run: RunRecord, task_id: str | None, wanted: IndexFilters) -> TaskInstances:
    """A run has rows for its tasks only once it begins, but a script may list them as soon as it has triggered it."""
    task_ids = wanted.tasks_in(versions.load(db, run.version_id).graph)

    def is_wanted(task: TaskInstanceRecord) -> bool:
        tests: list[tuple[Collection[object] | None, object]] = [
            (filters.named(task_id), task.task_id),
            (wanted.state, task.state),
            (wanted.map_index, task.map_index),
            (wanted.try_number, task.try_number),
        ]
        if any(wanted.choices("rendered_map_index")):
            return False
        return task.task_id in task_ids and all(not choices or value in choices for choices, value in tests)

    # Like its tasks, the run has no start or end yet, so the tasks meet the bounds if the run does.
    is_within = searches.count_runs(db, Search([Condition("id", "in", [run.id]), *wanted.bounds(), *wanted.of_run()]))
    found = list(filter(is_wanted, runs.tasks_of(db, run))) if is_within else []
    found = found[::-1] if "-task_id" in wanted.order_by else found
    start = wanted.offset if wanted.cursor is None else wanted.position("skip")
    end = start + wanted.size
    cursor = f"skip-{end}" if wanted.cursor is not None and start < end < len(found) else None
    page = Serializer(db).tasks([(run, task) for task in found[start:end]])
    return page.model_copy(update={"total_entries": len(found), "next_cursor": cursor})


def _by_version(db: Database, dag_ids: list[str] | None, wanted: IndexFilters) -> _TasksByVersion | None:
    if not wanted.needs_graphs:
        return None
    found: _TasksByVersion = {}
    for version_id in searches.version_ids(db, dag_ids):
        inside = wanted.tasks_in(graph := versions.load(db, version_id).graph)
        found[version_id] = None if len(inside) == len(graph.tasks) else inside
    return found
