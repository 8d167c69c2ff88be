"""For user code that runs as a plain script, with no scheduler above it: dag.test(), ti.run(), and its questions."""

import os
import re
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import partial
from typing import Any, NoReturn

import msgspec

from turnout import dag_folder
from turnout.core.errors import Refusal
from turnout.core.graph import Graph
from turnout.core.questions import CountItems, PullItem, Question
from turnout.core.records import DagFile, RunRecord
from turnout.core.states import UNMAPPED, RunState, TaskKey
from turnout.core.topology import Topology
from turnout.operations import answering, foreground, loading, script_runs
from turnout.operations.console import Console
from turnout.operations.new_runs import AlreadyExists
from turnout.operations.requests import RunRequest
from turnout.operations.workspace import Workspace
from turnout.runner import base, logs
from turnout.runner.forking import flush_streams
from turnout.runner.tryout import Tryout
from turnout.scheduler.outputs import Outputs
from turnout.sdk import context, dates, link
from turnout.sdk.base_operator import BaseOperator
from turnout.sdk.dag import DAG
from turnout.sdk.dag_run import DagRun
from turnout.sdk.exceptions import AirflowException, DagRunAlreadyExists
from turnout.sdk.freeze import freeze
from turnout.sdk.task_instance import TaskInstance
from turnout.sdk.timetables.base import DagRunInfo
from turnout.store import runs
from turnout.store.database import Database


def answer(question: Question, ask: Callable[[Database, Question], object] = answering.answer) -> object:
    with _database() as db:
        return msgspec.to_builtins(ask(db, question))


@contextmanager
def _database() -> Iterator[Database]:
    try:
        with Database() as db:
            yield db
    except AlreadyExists as refusal:
        raise DagRunAlreadyExists(str(refusal)) from None
    except Refusal as refusal:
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

    def ask(db: Database, question: Question) -> object:
        return answering.JobAnswers(db, run.id, None, Outputs(db, run.id, topology)).answer(question)

    try:
        with link.connected(partial(answer, ask=ask)), logs.to_standard_output():
            tryout = Tryout(ti.task, topology, run, instance, test_mode=test_mode)
            state = tryout.run()
    finally:
        context.current = None
    with _database() as db:
        script_runs.end_try(db, run, instance, state, tryout.reason, tryout.xcoms)
    ti.task = tryout.ti.task
    ti.refresh_from_db()
    if tryout.error:
        raise tryout.error


def answering_for(ti: TaskInstance) -> AbstractContextManager[None]:
    """The items that a mapped task receives are those of its run."""

    def ask(db: Database, question: Question) -> object:
        if not isinstance(question, PullItem | CountItems):
            return answering.answer(db, question)
        if not (run := runs.get(db, ti.dag_id, ti.run_id)):
            raise Refusal(f"{ti.task_id} is mapped over an output of the run {ti.run_id}, which is not stored.")
        if ti.map_index == UNMAPPED:
            raise Refusal(f"{ti.task_id} is mapped. Give its TaskInstance a map_index.")
        return Outputs(db, run.id, Topology(freeze(ti.task.dag))).answer(question)

    return link.connected(partial(answer, ask=ask))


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
    request = RunRequest(conf, date and dates.make_aware(date), triggered_by="test")
    marked = re.compile(mark_success).fullmatch if mark_success else None
    try:
        with Workspace(partial(_fork_with, dag)) as workspace:
            graph = loading.finish_loading(workspace, loading.begin_loading(workspace, file), dag.dag_id)
            with Console(sys.stdout) as console:
                finished = foreground.run(workspace, graph, file, request, console, marked)
    except Refusal as refusal:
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
    base.main(descriptor, dag)
