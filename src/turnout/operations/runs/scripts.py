"""For user code that runs as a plain script, with no scheduler above it: dag.test(), ti.run(), and its questions."""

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
from turnout.operations.dags import loader
from turnout.operations.runs import foreground, script_runs
from turnout.operations.runs.console import Console
from turnout.operations.workspace import Workspace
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
from turnout.task_api.xcom_cache import XComCache

if TYPE_CHECKING:
    from turnout.operations.runs import scripts

    # The client imports this module by name, so only this line lets mypy compare the two.
    _: client.Backend = scripts


def request(question: ApiRequest, ask: Callable[[Database, ApiRequest], object] = handlers.answer) -> object:
    with _database() as db:
        return msgspec.to_builtins(ask(db, question))


@contextmanager
def _database() -> Iterator[Database]:
    try:
        with Database() as db:
            yield db
    except AlreadyExists as refusal:
        raise DagRunAlreadyExists(str(refusal)) from None
    except UserError as refusal:
        raise AirflowException(str(refusal)) from None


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

    def ask(db: Database, question: ApiRequest) -> object:
        return handlers.JobAnswers(db, run.id, None, XComCache(db, run.id, topology)).answer(question)

    try:
        with client.connected(partial(request, ask=ask)), logs.to_standard_output():
            tryout = InProcessTaskRunner(ti.task, topology, run, instance, test_mode=test_mode)
            state = tryout.run()
    finally:
        scope.task_context = None
    with _database() as db:
        script_runs.end_try(db, run, instance, state, tryout.reason, tryout.xcoms)
    ti.task = tryout.ti.task
    ti.refresh_from_db()
    if tryout.error:
        raise tryout.error


def serving_items(ti: TaskInstance) -> AbstractContextManager[None]:
    """The items that a mapped task receives are those of its run."""

    def ask(db: Database, question: ApiRequest) -> object:
        if not isinstance(question, PullItem | CountItems):
            return handlers.answer(db, question)
        if not (run := runs.get(db, ti.dag_id, ti.run_id)):
            raise UserError(f"{ti.task_id} is mapped over an output of the run {ti.run_id}, which is not stored.")
        if ti.map_index == UNMAPPED:
            raise UserError(f"{ti.task_id} is mapped. Give its TaskInstance a map_index.")
        return XComCache(db, run.id, Topology(freeze(ti.task.dag))).answer(question)

    return client.connected(partial(request, ask=ask))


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
    except UserError as refusal:
        raise AirflowException(str(refusal)) from None
    console.summarize(finished)
    return DagRun.of(finished.record, dag)


def _fork_with(dag: DAG, ours: socket.socket, theirs: socket.socket) -> int:
    """The base is a copy of this process, so tasks see the DAG as it is in memory, with whatever a test has patched."""
    flush_streams()
    if (pid := os.fork()) == 0:
        ours.close()
        _become_base(theirs.detach(), dag)
    return pid


def _become_base(descriptor: int, dag: DAG) -> NoReturn:
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
    fork_server.main(descriptor, dag)
