"""Calling users' callbacks. One that fails is logged, and changes no state."""

import contextlib
import logging
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from turnout.core.reasons import Reason
from turnout.core.states import TaskState
from turnout.runner.task import explanations, open_sessions
from turnout.sdk.definition import arguments
from turnout.sdk.definition.base_operator import Callbacks
from turnout.sdk.notify import task_callbacks
from turnout.sdk.runtime import callables
from turnout.sdk.runtime.context import Context
from turnout.sdk.task_instance import TaskInstance

log = logging.getLogger("airflow.task")


def call(callbacks: Callbacks, context: Context) -> None:
    for callback in arguments.as_list(callbacks):
        with guarded(callback):
            callables.finish(callback(context))


@contextlib.contextmanager
def guarded(callback: object) -> Iterator[None]:
    """The block calls the callback, which may be given by its name."""
    try:
        with open_sessions.committing():
            yield
    except (Exception, SystemExit):
        name = callback if isinstance(callback, str) else getattr(callback, "__name__", type(callback).__name__)
        log.exception("The callback %s failed.", name)


def call_for_state(ti: TaskInstance, state: TaskState, reason: Reason | None) -> None:
    if callbacks := task_callbacks.by_state(ti.task).get(state):
        with _logs_under_airflows_names(Path(ti.log_filepath).parent):
            call(callbacks, _with_why(ti, reason, is_stored=True))


def call_in_process(ti: TaskInstance, state: TaskState, reason: Reason) -> None:
    """For a try that no scheduler has started."""
    if callbacks := task_callbacks.by_state(ti.task).get(state):
        call(callbacks, _with_why(ti, reason, is_stored=False))


def _with_why(ti: TaskInstance, reason: Reason | None, *, is_stored: bool) -> Context:
    why = cache(partial(explanations.of_try, ti, reason, is_stored=is_stored))
    ti.context._provide("why", lambda _: why())
    return ti.context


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
