"""Calling users' callbacks. One that fails is logged, and changes no state."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

from turnout.core.states import TaskState
from turnout.runner.task import open_sessions
from turnout.sdk.definition import arguments
from turnout.sdk.definition.base_operator import Callbacks
from turnout.sdk.notify import task_callbacks
from turnout.sdk.runtime import callables
from turnout.sdk.runtime.context import Context
from turnout.sdk.task_instance import TaskInstance

log = logging.getLogger("airflow.task")


def call(callbacks: Callbacks, context: Context) -> None:
    for callback in arguments.as_list(callbacks):
        try:
            with open_sessions.committing():
                callables.finish(callback(context))
        except (Exception, SystemExit):
            log.exception("The callback %s failed.", getattr(callback, "__name__", type(callback).__name__))


def call_for_state(ti: TaskInstance, state: TaskState) -> None:
    if callbacks := task_callbacks.by_state(ti.task).get(state):
        with _logs_under_airflows_names(Path(ti.log_filepath).parent):
            call(callbacks, ti.context)


@contextlib.contextmanager
def _logs_under_airflows_names(folder: Path) -> Iterator[None]:
    """Links each log under Airflow's file name while callbacks run, since alerts build that path to quote the log.

    The links are removed afterwards, or a real Airflow would write through them into our logs.
    """
    links = []
    for own in folder.glob("try=*.log"):
        link = own.with_name(own.name.replace("try=", "attempt="))
        with contextlib.suppress(OSError):
            link.symlink_to(own.name)
            links.append(link)
    try:
        yield
    finally:
        for link in links:
            link.unlink(missing_ok=True)
