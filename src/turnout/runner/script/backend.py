"""What `client` calls in a script: its requests, create_dagrun(), ti.run() and dag.test()."""

import json
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from turnout import dag_folder
from turnout.core.errors import AlreadyExists, UserError
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph
from turnout.core.records import DagFile, RunRecord
from turnout.core.states import UNMAPPED, RunState, TaskKey
from turnout.core.task_requests import ApiRequest, CountItems, FindRuns, PullItem, PushXCom
from turnout.core.topology import Topology
from turnout.runner.ipc.script_protocol import BeginTry, CreateRun, EndTry, InRun, RunDag, ScriptRequest
from turnout.runner.script import server_connection
from turnout.sdk import dates
from turnout.sdk.definition import scope
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.exceptions import AirflowException, DagRunAlreadyExists
from turnout.sdk.runtime import client
from turnout.sdk.runtime.dag_run import DagRun
from turnout.sdk.task_instance import TaskInstance
from turnout.sdk.timetables.base import DagRunInfo

if TYPE_CHECKING:
    from turnout.runner.script import backend

    # The client imports this module by name, so only this line lets mypy compare the two.
    _: client.Backend = backend


def request(message: ScriptRequest, response_type: Any = Any) -> Any:
    with _as_airflow_error():
        return server_connection.call(message, response_type)


def request_in_run(run: int, graph: Graph, message: ApiRequest) -> object:
    return request(InRun(run, graph, message) if isinstance(message, PushXCom | PullItem | CountItems) else message)


@contextmanager
def _as_airflow_error() -> Iterator[None]:
    try:
        yield
    except AlreadyExists as error:
        raise DagRunAlreadyExists(str(error)) from None
    except UserError as error:
        raise AirflowException(str(error)) from None


def create_run(dag: DAG, record: RunRecord) -> RunRecord:
    stored: RunRecord = request(CreateRun(*_stored_form(dag), record), RunRecord)
    return stored


def instance_to_run(task: BaseOperator, info: DagRunInfo) -> TaskInstance:
    run = task.dag.get_dagrun(info.logical_date) or task.dag.create_dagrun(
        RunState.RUNNING, info.logical_date, data_interval=info.data_interval
    )
    return TaskInstance(task, run_id=run.run_id)


def run_task(ti: TaskInstance, *, test_mode: bool) -> None:
    """Raises what the task raises."""
    # A script that only sends requests needs neither.
    from turnout.runner import logs
    from turnout.runner.task.in_process import InProcessTaskRunner

    graph, file = _stored_form(ti.task.dag)
    begin = BeginTry(graph, file, ti.run_id, TaskKey(ti.task_id, ti.map_index), time.time())
    run, instance = request(begin, tuple[RunRecord, TaskInstanceRecord])
    try:
        with client.connected(partial(request_in_run, run.id, graph)), logs.to_standard_output():
            runner = InProcessTaskRunner(ti.task, Topology(graph), run, instance, test_mode=test_mode)
            state = runner.run()
    finally:
        scope.task_context = None
    request(EndTry(run, instance, state, runner.reason, runner.xcoms, time.time()))
    ti.task = runner.ti.task
    ti.refresh_from_db()
    if runner.error:
        raise runner.error


def serving_items(ti: TaskInstance) -> AbstractContextManager[None]:
    """The items that a mapped task receives are those of its run."""

    def handle(message: ApiRequest) -> object:
        if not isinstance(message, PullItem | CountItems):
            return request(message)
        if not (found := request(FindRuns(ti.dag_id, ti.run_id), list[RunRecord])):
            raise AirflowException(
                f"{ti.task_id} is mapped over an output of the run {ti.run_id}, which is not stored."
            )
        if ti.map_index == UNMAPPED:
            raise AirflowException(f"{ti.task_id} is mapped. Give its TaskInstance a map_index.")
        return request_in_run(found[0].id, freeze(ti.task.dag), message)

    return client.connected(handle)


def test_dag(
    dag: DAG,
    *,
    logical_date: datetime | str | None,
    conf: dict[str, Any] | None,
    mark_success: str | re.Pattern[str] | None,
) -> DagRun:
    from turnout.runner.script import dag_test

    if not isinstance(conf, Mapping | None):
        raise TypeError(f"A run's conf must be a dict, but is a {type(conf).__name__}.")
    date = dates.as_date(logical_date or None, "logical_date")
    dag.validate()
    tasks = (task.task_id for task in dag.tasks)
    marked = frozenset(filter(re.compile(mark_success).fullmatch, tasks) if mark_success else ())
    at = dates.make_aware(date).timestamp() if date else None
    work = RunDag(dag.dag_id, file_of(dag), at, time.time(), json.dumps(dict(conf or {})), marked, sys.stdout.isatty())
    with _as_airflow_error():
        return DagRun.of(dag_test.run(dag, work), dag)


def _stored_form(dag: DAG) -> tuple[Graph, DagFile]:
    dag.validate()
    return freeze(dag), file_of(dag)


def file_of(dag: DAG) -> DagFile:
    # In a notebook there is no file.
    is_on_disk = dag_folder.exists(dag.fileloc) and not os.path.isdir(dag.fileloc)
    return dag_folder.read(dag.fileloc) if is_on_disk else DagFile(dag.fileloc, "", dag.folder)
