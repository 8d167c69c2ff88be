"""Preparing a task test: finding the task, the file and the run from the names that a user gives."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from turnout import settings
from turnout.control.create_run import queued_run
from turnout.control.run_request import parse_date
from turnout.core import lengths, timetables
from turnout.core.errors import UserError, listing
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph
from turnout.core.records import RunRecord
from turnout.core.states import UNMAPPED, RunState, TaskKey
from turnout.core.timetables import Custom, Interval, Plan
from turnout.core.topology import Topology
from turnout.operations.dags import lookup, sources, stored
from turnout.operations.workspace import Workspace
from turnout.runner.ipc.protocol import TaskTest
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.task_api.xcom_cache import XComCache


def prepare(
    workspace: Workspace,
    dag_id: str,
    key: TaskKey,
    run_name: str | None,
    path: Path | None = None,
    *,
    params: dict[str, object] | None = None,
    environment: dict[str, str] | None = None,
) -> TaskTest:
    """Uses the file as it is now, and not a stored version, since a test is for trying out a change."""
    graph, file, error = lookup.find_definition(workspace, dag_id, path)
    if not path and (here := sources.path_here(workspace, stored.dag(workspace.db, dag_id))) != Path(file.path):
        graph, file, error = lookup.find_definition(workspace, dag_id, here)
    if error:
        raise UserError(error)
    db, spec = workspace.db, stored.task_spec(graph, key.task_id)
    run = _find_or_build_run(db, graph, run_name)
    _check_index(db, graph, run, key, spec.expansion)
    try_number = next((each.try_number for each in runs.instances(db, run.id) if each.key == key), 0) or 1
    instance = TaskInstanceRecord(
        task_id=key.task_id, map_index=key.map_index, try_number=try_number, max_tries=spec.retry.times
    )
    return TaskTest(
        graph=graph,
        file=replace(file, snapshot=None),
        run=run,
        instance=instance,
        params=json.dumps(params or {}),
        environment=environment or {},
    )


def _find_or_build_run(db: Database, graph: Graph, name: str | None) -> RunRecord:
    if name is None:
        return _unstored_run(graph, datetime.now(UTC).replace(microsecond=0))
    if stored := lookup.run_named(db, graph.dag_id, name):
        return stored
    try:
        return _unstored_run(graph, parse_date(name))
    except UserError as not_a_date:
        raise UserError(f"{lookup.no_such_run(db, graph.dag_id, name)} {not_a_date}") from None


def _unstored_run(graph: Graph, date: datetime) -> RunRecord:
    at, now, schedule = date.timestamp(), time.time(), graph.schedule
    interval = Interval(at, at) if isinstance(schedule, Custom) else timetables.manual_interval(schedule, at)
    run = queued_run(graph.dag_id, 0, f"test__{date.isoformat()}", Plan(interval, now), "manual", "test")
    return replace(run, state=RunState.RUNNING, reason=None, owner=None, logical_date=at, queued_at=now, started_at=now)


def _check_index(db: Database, graph: Graph, run: RunRecord, key: TaskKey, expansion: str | None) -> None:
    if not expansion:
        if key.map_index != UNMAPPED:
            raise UserError(f"{key.task_id} is not mapped. Leave out --map-index.")
        return
    length, xcom_cache = graph.expansions[expansion], XComCache(db, run.id, Topology(graph))

    def items_of(source: str) -> int:
        # With an XCom backend, the database may hold only a reference to the items.
        producer = settings.xcom_backend() and runs.instance(db, run.id, TaskKey(source))
        return producer.items if producer else len(xcom_cache.items(source))

    count = lengths.evaluate(length, items_of)
    if not count and (mapped_over := sorted(set(lengths.sources(length)))):
        raise UserError(
            f"{key.task_id} is mapped over the output of {listing(mapped_over)}. Name a run in which that has items."
        )
    if not count:
        raise UserError(f"{key.task_id} is mapped over an empty list, so there is nothing to run.")
    if key.map_index not in range(count):
        raise UserError(f"{key.task_id} is mapped. Give --map-index, from 0 to {count - 1}.")
