"""For user code that runs as a plain script, with no scheduler above it: dag.test(), ti.run(), and its requests."""

import os
import re
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec

from turnout import dag_folder
from turnout.control.run_request import RunRequest
from turnout.core.errors import AlreadyExists, UserError
from turnout.core.graph import Graph
from turnout.core.records import DagFile, RunRecord
from turnout.core.states import UNMAPPED, RunState, TaskKey
from turnout.core.task_requests import ApiRequest, CountItems, PullItem
from turnout.core.topology import Topology
from turnout.dag_folder import DagSource
from turnout.operations.dags import loader
from turnout.operations.runs import foreground, script_runs
from turnout.operations.runs.console import Console
from turnout.operations.sessions import handlers as sessions
from turnout.operations.workspace import Workspace
from turnout.processes.requests import Handle
from turnout.runner import fork_server, logs
from turnout.runner.forking.children import flush_streams
from turnout.runner.task.in_process import InProcessTaskRunner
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
from turnout.store import runs
from turnout.store.db.database import Database
from turnout.task_api import handlers
from turnout.task_api.detached import DetachedTry
from turnout.task_api.handlers import TaskApi
from turnout.task_api.xcom_cache import XComCache

if TYPE_CHECKING:
    from turnout.operations.runs import scripts

    # The client imports this module by name, so only this line lets mypy compare the two.
    _: client.Backend = scripts


def request(request: ApiRequest, adapt: Callable[[Database, TaskApi], Handle] = lambda _, api: api.handle) -> object:
    """A connection for each request, since a task may send one from a thread or a process of its own."""
    with _database() as db:
        return msgspec.to_builtins(adapt(db, handlers.for_database(db, partial(sessions.handle, db)))(request))


@contextmanager
def _database() -> Iterator[Database]:
    try:
        with Database() as db:
            yield db
    except AlreadyExists as error:
        raise DagRunAlreadyExists(str(error)) from None
    except UserError as error:
        raise AirflowException(str(error)) from None


def create_run(dag: DAG, record: RunRecord) -> RunRecord:
    graph, file = _stored_form(dag)
    with _database() as db:
        script_runs.create(db, graph, file, record)
    return record


def instance_to_run(task: BaseOperator, info: DagRunInfo) -> TaskInstance:
    run = task.dag.get_dagrun(info.logical_date) or task.dag.create_dagrun(
        RunState.RUNNING, info.logical_date, data_interval=info.data_interval
    )
    return TaskInstance(task, run_id=run.run_id)


def run_task(ti: TaskInstance, *, test_mode: bool) -> None:
    """Raises what the task raises."""
    graph, file = _stored_form(ti.task.dag)
    topology = Topology(graph)
    with _database() as db:
        run, instance = script_runs.begin_try(db, graph, file, ti.run_id, TaskKey(ti.task_id, ti.map_index))

    def in_try(db: Database, api: TaskApi) -> Handle:
        return DetachedTry(api, db, XComCache(db, run.id, topology), None).handle

    try:
        with client.connected(partial(request, adapt=in_try)), logs.to_standard_output():
            runner = InProcessTaskRunner(ti.task, topology, run, instance, test_mode=test_mode)
            state = runner.run()
    finally:
        scope.task_context = None
    with _database() as db:
        script_runs.end_try(db, run, instance, state, runner.reason, runner.xcoms)
    ti.task = runner.ti.task
    ti.refresh_from_db()
    if runner.error:
        raise runner.error


def serving_items(ti: TaskInstance) -> AbstractContextManager[None]:
    """The items that a mapped task receives are those of its run."""

    def handle_item(db: Database, api: TaskApi, wanted: PullItem | CountItems) -> object:
        if not (run := runs.get(db, ti.dag_id, ti.run_id)):
            raise UserError(f"{ti.task_id} is mapped over an output of the run {ti.run_id}, which is not stored.")
        if ti.map_index == UNMAPPED:
            raise UserError(f"{ti.task_id} is mapped. Give its TaskInstance a map_index.")
        return api.overriding(XComCache(db, run.id, Topology(freeze(ti.task.dag))).handlers).handle(wanted)

    def with_items(db: Database, api: TaskApi) -> Handle:
        return api.overriding(dict.fromkeys([PullItem, CountItems], partial(handle_item, db, api))).handle

    return client.connected(partial(request, adapt=with_items))


def _stored_form(dag: DAG) -> tuple[Graph, DagFile]:
    dag.validate()
    return freeze(dag), _file_of(dag)


def _file_of(dag: DAG) -> DagFile:
    # In a notebook there is no file.
    return dag_folder.read(dag.fileloc) if os.path.isfile(dag.fileloc) else DagFile(dag.fileloc, "", dag.folder)


def test_dag(
    dag: DAG,
    *,
    logical_date: datetime | str | None,
    conf: dict[str, Any] | None,
    mark_success: str | re.Pattern[str] | None,
) -> DagRun:
    if not isinstance(conf, Mapping | None):
        raise TypeError(f"A run's conf must be a dict, but is a {type(conf).__name__}.")
    date = dates.as_date(logical_date or None, "logical_date")
    dag.validate()
    file = _file_of(dag)
    new_run = RunRequest(conf, date and dates.make_aware(date), triggered_by="test")
    marked = re.compile(mark_success).fullmatch if mark_success else None
    try:
        with Workspace(partial(_fork_with, dag)) as workspace:
            graph = loader.finish_loading(workspace, loader.begin_loading(workspace, file), dag.dag_id)
            with Console(sys.stdout) as console:
                finished = foreground.run(workspace, graph, file, new_run, console, marked)
    except UserError as error:
        raise AirflowException(str(error)) from None
    console.summarize(finished)
    return DagRun.of(finished.record, dag)


def _fork_with(dag: DAG, source: DagSource, ours: socket.socket, theirs: socket.socket) -> int:
    """The fork server is a copy of this process, so tasks see the DAG as it is in memory, with a test's patches."""
    flush_streams()
    if (pid := os.fork()) == 0:
        ours.close()
        _become_fork_server(theirs.detach(), dag)
    return pid


def _become_fork_server(descriptor: int, dag: DAG) -> NoReturn:
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
    fork_server.main(descriptor, dag)
