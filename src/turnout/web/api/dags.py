"""DAGs, their tasks and their import errors."""

import os
import zlib
from datetime import datetime, timedelta
from functools import cache
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Query
from pydantic import BaseModel, Field, create_model

from turnout.core.errors import NotFound
from turnout.core.graph import Graph, TaskSpec
from turnout.core.records import date_of
from turnout.core.states import RunState
from turnout.core.topology import Topology
from turnout.operations.dags import dag_details, health, pause, stored
from turnout.store import dags, page_queries, runs, searches, source_states, versions
from turnout.store.dags import DagRecord
from turnout.store.db.database import Database
from turnout.web import values
from turnout.web.api import filters
from turnout.web.api.common import DAG, Body, Names, NumberInPath, Paging, masked_by, router_for
from turnout.web.app_state import Db
from turnout.web.auth.access import AsUser

router = router_for("DAGs")


def _model_of(name: str, struct: type[msgspec.Struct], **instead: Any) -> Any:
    types = {field.name: field.type for field in msgspec.structs.fields(struct)} | instead
    fields: dict[str, Any] = {field: (kind, ...) for field, kind in types.items()}
    return create_model(name, **fields)


DagTag = _model_of("DagTag", dag_details.TagDetails)
Dag = _model_of("Dag", dag_details.DagDetails, tags=list[DagTag])  # type: ignore[valid-type]
Dags = create_model("Dags", dags=(list[Dag], ...), total_entries=(int, ...))  # type: ignore[valid-type]


class DagInFull(Dag):  # type: ignore[misc,valid-type]
    catchup: bool
    concurrency: int
    dag_run_timeout: timedelta | None
    start_date: datetime | None
    end_date: datetime | None
    is_paused_upon_creation: bool
    timezone: str
    doc_md: str | None
    params: dict[str, Any]
    render_template_as_native_obj: bool


class TimeDelta(BaseModel):
    days: int
    seconds: int
    microseconds: int


class Task(BaseModel):
    task_id: str
    task_display_name: str
    operator_name: str
    trigger_rule: str
    upstream_task_ids: list[str]
    downstream_task_ids: list[str]
    is_mapped: bool
    depends_on_past: bool
    wait_for_downstream: bool
    retries: int
    retry_delay: TimeDelta | None
    retry_exponential_backoff: float
    execution_timeout: TimeDelta | None
    pool: str
    pool_slots: int
    priority_weight: int
    weight_rule: str
    extra_links: list[str] = Field(default_factory=list)


class Tasks(BaseModel):
    tasks: list[Task]
    total_entries: int


class ImportProblem(BaseModel):
    import_error_id: int
    timestamp: datetime | None
    filename: str
    bundle_name: str
    stack_trace: str


class ImportProblems(BaseModel):
    import_errors: list[ImportProblem]
    total_entries: int


@filters.adding(patterns=["dag_id", "dag_display_name"], dates=["dag_run_start_date", "dag_run_end_date"])
class DagFilters(Paging, filters.Bounded):
    tags: list[str] = Field([])
    tags_match_mode: Literal["any", "all"] = "any"
    owners: list[str] = Field([])
    paused: bool | None = None
    exclude_stale: bool = True
    has_import_errors: bool | None = None
    has_asset_schedule: bool | None = None
    bundle_name: str | None = None
    bundle_version: str | None = None
    last_dag_run_state: RunState | None = None
    # A single run of the DAG must meet both this and the bounds on dag_run_start_date and dag_run_end_date.
    dag_run_state: list[RunState] = Field([], max_length=100)


@filters.adding(patterns=["filename"])
class ImportFilters(Paging):
    filename: str | None = None
    bundle_name: str | None = None


class Pausing(Body):
    is_paused: bool


@router.get("/dags", response_model=Dags)
def list_dags(db: Db, wanted: Annotated[DagFilters, Query()]) -> object:
    found = matching(db, wanted)
    return {"dags": [_described(db, dag) for dag in wanted.page_of(found)], "total_entries": len(found)}


def matching(db: Database, wanted: DagFilters) -> list[DagRecord]:
    """Every DAG that meets the filters, in the order asked for."""
    last_states = cache(lambda: page_queries.last_states(db))
    broken = cache(lambda: {path for path, file in dags.files(db).items() if file.error})
    commit_of = cache(lambda name: source_states.commit_of(db, name))
    matches = any if wanted.tags_match_mode == "any" else all
    of_run = [*wanted.bounds(), *filters.among(state=wanted.dag_run_state)]
    with_run = searches.dags_with_run(db, of_run) if of_run else None

    def last_start(dag: DagRecord) -> float | None:
        return run.started_at if (run := runs.latest(db, dag.dag_id)) else None

    def is_on_assets(dag: DagRecord) -> bool:
        return bool(versions.load(db, dag.version_id).graph.asset_condition)

    def has_tags(dag: DagRecord) -> bool:
        tags = versions.load(db, dag.version_id).graph.tags
        return matches(tag in tags for tag in wanted.tags)

    found = [
        dag
        for dag in (dags.active(db) if wanted.exclude_stale else dags.changed_since(db, -1))
        if wanted.admits(dag_id=dag.dag_id, dag_display_name=dag.dag_id)
        and wanted.bundle_name in (None, dag.source)
        and (wanted.bundle_version is None or wanted.bundle_version == commit_of(dag.source))
        and (with_run is None or dag.dag_id in with_run)
        and (wanted.has_asset_schedule is None or wanted.has_asset_schedule == is_on_assets(dag))
        and wanted.paused in (None, dag.is_paused)
        and (not wanted.owners or set(wanted.owners) & set(dag.owners))
        and (wanted.has_import_errors is None or wanted.has_import_errors == (dag.path in broken()))
        and (not wanted.last_dag_run_state or last_states().get(dag.dag_id) is wanted.last_dag_run_state)
        and (not wanted.tags or has_tags(dag))
    ]
    keys: dict[str, Any] = {
        **dict.fromkeys(["dag_id", "dag_display_name"], attrgetter("dag_id")),
        **dict.fromkeys(["state", "last_run_state"], lambda dag: last_states().get(dag.dag_id)),
        **dict.fromkeys(["start_date", "last_run_start_date"], last_start),
        "is_paused": attrgetter("is_paused"),
        "next_dagrun": lambda dag: dag_details.describe(db, dag).next_dagrun_logical_date,
    }
    return wanted.sorted(sorted(found, key=attrgetter("dag_id")), keys)


@router.get(DAG, response_model=Dag)
def get_dag(db: Db, dag_id: str) -> object:
    return _described(db, stored.dag(db, dag_id))


@router.patch(DAG, response_model=Dag)
def pause_dag(actor: AsUser, db: Db, dag_id: str, body: Pausing, update_mask: Names = None) -> object:
    pause.set_paused_if_changed(actor, db, dag_id, masked_by(update_mask, body)["is_paused"])
    return get_dag(db, dag_id)


@router.get(f"{DAG}/details", response_model=DagInFull)
def get_dag_details(db: Db, dag_id: str) -> dict[str, Any]:
    dag = stored.dag(db, dag_id)
    graph = versions.load(db, dag.version_id).graph
    return _described(db, dag) | {
        "catchup": graph.window.catchup,
        "concurrency": graph.max_active_tasks,
        "dag_run_timeout": graph.timeout,
        "start_date": date_of(graph.window.start),
        "end_date": date_of(graph.window.end),
        "is_paused_upon_creation": graph.paused_at_creation,
        "timezone": str(graph.timezone),
        "doc_md": graph.doc,
        "params": params_of(graph),
        "render_template_as_native_obj": graph.renders_natively,
    }


@router.get(f"{DAG}/tasks")
def list_tasks(db: Db, dag_id: str, order_by: str = "task_id") -> Tasks:
    topology = Topology(stored.version(db, dag_id).graph)
    tasks = [_task(topology, topology.tasks[task_id]) for task_id in sorted(topology.tasks)]
    keys = {name: attrgetter(name) for name, field in Task.model_fields.items() if field.annotation in (str, int, bool)}
    return Tasks(tasks=Paging(order_by=[order_by]).sorted(tasks, keys), total_entries=len(tasks))


@router.get(f"{DAG}/tasks/{{task_id}}")
def get_task(db: Db, dag_id: str, task_id: str) -> Task:
    graph = stored.version(db, dag_id).graph
    return _task(Topology(graph), stored.task_spec(graph, task_id))


@router.get("/importErrors")
def list_import_errors(db: Db, wanted: Annotated[ImportFilters, Query()]) -> ImportProblems:
    found = [
        each
        for each in _import_errors(db)
        if wanted.admits(filename=each.filename)
        and wanted.filename in (None, each.filename)
        and wanted.bundle_name in (None, each.bundle_name)
    ]
    keys = {name: attrgetter(name) for name in ("import_error_id", "timestamp", "filename", "bundle_name")}
    page = wanted.of(found, keys | {"id": keys["import_error_id"], "stacktrace": attrgetter("stack_trace")})
    return ImportProblems(import_errors=page, total_entries=len(found))


@router.get("/importErrors/{import_error_id}")
def get_import_error(db: Db, import_error_id: NumberInPath) -> ImportProblem:
    for each in _import_errors(db):
        if each.import_error_id == import_error_id:
            return each
    raise NotFound(f"There is no import error {import_error_id}.")


def params_of(graph: Graph) -> dict[str, dict[str, Any]]:
    return {
        name: {"value": values.default_of(name, param), "description": param.description, "schema": param.schema}
        for name, param in graph.params.items()
    }


def _described(db: Database, dag: DagRecord) -> dict[str, Any]:
    return dict(msgspec.to_builtins(dag_details.describe(db, dag), builtin_types=[datetime]))


def _import_errors(db: Database) -> list[ImportProblem]:
    """An error's id is derived from its path, so it stays the same for as long as the file is broken."""
    return [
        ImportProblem(
            import_error_id=zlib.crc32(os.fsencode(each.path)) >> 1,
            timestamp=date_of(each.at),
            filename=each.path,
            bundle_name=each.source,
            stack_trace=each.message,
        )
        for each in health.load_errors(db)
    ]


def _task(topology: Topology, task: TaskSpec) -> Task:
    return Task(
        task_id=task.task_id,
        task_display_name=task.task_id,
        operator_name=task.operator,
        trigger_rule=task.rule,
        upstream_task_ids=sorted(task.upstream),
        downstream_task_ids=sorted(topology.downstream[task.task_id]),
        is_mapped=bool(task.expansion),
        depends_on_past=task.claim.depends_on_past,
        wait_for_downstream=task.claim.wait_for_downstream,
        retries=task.retry.times,
        retry_delay=_delta(task.retry.delay),
        retry_exponential_backoff=task.retry.backoff if task.retry.backoff > 1 else 0,
        execution_timeout=_delta(task.timeout),
        pool=task.claim.pool,
        pool_slots=task.claim.slots,
        priority_weight=task.claim.weight,
        weight_rule=task.claim.weight_rule,
    )


def _delta(seconds: float | None) -> TimeDelta | None:
    if seconds is None:
        return None
    delta = timedelta(seconds=seconds)
    return TimeDelta(days=delta.days, seconds=delta.seconds, microseconds=delta.microseconds)
