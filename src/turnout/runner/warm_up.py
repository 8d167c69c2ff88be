"""Runs a dummy task in the fork server, before anything is forked from it.

The cost of a forked process is the memory pages that it writes to. Python writes many when code first runs, since it
fills caches and specialises bytecode. Doing that here does it once for every task.
"""

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from turnout import settings
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.topology import Topology
from turnout.runner import dispatch, logs
from turnout.runner.ipc.channel import Channel
from turnout.runner.ipc.connection import SupervisorConnection
from turnout.runner.ipc.protocol import RunTry, decode_upward
from turnout.runner.loader import LoadedDag
from turnout.runner.task import execution, listener_calls, listeners
from turnout.sdk import parsing_context
from turnout.sdk.decorators.task import task
from turnout.sdk.definition import scope
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.runtime import xcom_backend

# Python specialises a function after eight calls.
ROUNDS = 10


def _step(number: int) -> int:
    logging.getLogger("airflow.task").info("Step %s", str(number))
    return number + 1


def run() -> None:
    with DAG("warm_up", catchup=False) as dag:
        step = task(_step, task_id="step", execution_timeout=None)
        last = step(step(0)).operator
    dags = {dag.dag_id: LoadedDag(dag, Topology(freeze(dag)))}
    dates = dict.fromkeys(("logical_date", "interval_start", "interval_end", "run_after", "queued_at"), 0.0)
    run = RunRecord(dag_id=dag.dag_id, run_id="", version_id=0, **dates)  # type: ignore[arg-type]
    work = RunTry(run=run, instance=TaskInstanceRecord(task_id=last.task_id), log=os.devnull, inputs={"step": "1"})
    with _leaving_no_trace():
        for _ in range(ROUNDS):
            ours, theirs = socket.socketpair()
            scheduler, connection = Channel(ours.detach(), decode_upward), SupervisorConnection(theirs.detach())
            unrendered = dict(vars(last))
            scheduler.send(work)
            connection.channel.receive()
            dispatch.do(work, connection, dags, None)
            listeners.warm_up()
            vars(last).update(unrendered)
            for each in filter(None, (scheduler.descriptor, connection.channel.descriptor, connection.socket_lock)):
                os.close(each)


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    streams, descriptors, environment = (sys.stdout, sys.stderr), (os.dup(1), os.dup(2)), dict(os.environ)
    # A backend is user code, which the fork server must not import.
    os.environ[settings.variable("core", "xcom_backend")] = ""
    xcom_backend.path.cache_clear()
    os.environ[settings.variable("core", "default_impersonation")] = ""
    execution.default_user.cache_clear()
    # A mistake in this setting is for a try with a listener to report.
    os.environ[settings.variable("turnout", "listener_timeout")] = "60"
    try:
        yield
    finally:
        logs.release_prints(*streams)
        for standard, saved in enumerate(descriptors, start=1):
            os.dup2(saved, standard)
            os.close(saved)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        xcom_backend.path.cache_clear()
        xcom_backend.path()
        listener_calls.limit.cache_clear()
        execution.default_user.cache_clear()
        execution.default_user()
        for number in (signal.SIGTERM, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)
        scope.task_context = None
        parsing_context.set_for_try(None, None)
        logs.uncap()
