"""For user code that runs as a plain script, with no scheduler above it: dag.test(), and Variables."""

import os
import re
import socket
import sys
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any, NoReturn

import msgspec

from turnout import dag_folder
from turnout.core.errors import Refusal
from turnout.core.questions import Question
from turnout.core.records import DagFile
from turnout.operations import answering, foreground, loading
from turnout.operations.console import Console
from turnout.operations.requests import RunRequest
from turnout.operations.workspace import Workspace
from turnout.runner import base
from turnout.runner.forking import flush_streams
from turnout.sdk import dates
from turnout.sdk.dag import DAG
from turnout.sdk.dag_run import DagRun
from turnout.sdk.exceptions import AirflowException
from turnout.store.database import Database


def answer(question: Question) -> object:
    try:
        with Database() as db:
            return msgspec.to_builtins(answering.answer(db, question))
    except Refusal as refusal:
        raise AirflowException(str(refusal)) from None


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
    # In a notebook there is no file.
    file = dag_folder.read(dag.fileloc) if os.path.isfile(dag.fileloc) else DagFile(dag.fileloc, "", dag.folder)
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
    return DagRun(finished.record, dag)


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
