"""Runs an operator, from rendering its templates to encoding its XComs."""

import functools
import inspect
import os
import time
from collections.abc import Callable, Mapping, Sized
from contextlib import AbstractContextManager, nullcontext
from types import GeneratorType
from typing import Any

from turnout import settings
from turnout.core.approvals.questions import Question
from turnout.core.events import Deferral, Succeeded
from turnout.core.reasons import Completed
from turnout.core.states import TaskState
from turnout.core.values import RETURN_KEY
from turnout.runner import alarm, logs
from turnout.runner.task import callbacks, open_sessions
from turnout.runner.task.rendered import Rendered
from turnout.sdk import exceptions
from turnout.sdk.definition.base_operator import TRIGGER_FAILED
from turnout.sdk.extensions import policies
from turnout.sdk.notify import task_callbacks
from turnout.sdk.runtime import answers, callables
from turnout.sdk.runtime.context import context_to_airflow_vars
from turnout.sdk.runtime.serialization import decode
from turnout.sdk.runtime.xcom_limits import checked_key, stored_form
from turnout.sdk.runtime.xcom_pulls import MappedResults
from turnout.sdk.task_instance import TaskInstance
from turnout.sdk.utils.helpers import import_string
from turnout.secrets.masking import masked


def execute(
    ti: TaskInstance,
    began: float,
    rendered: Rendered,
    run_as: Callable[[str], object],
    on_start: Callable[[], object] | None = None,
) -> tuple[Succeeded, dict[str, str]]:
    """Returns the success and the XComs to store. Every other outcome is raised as an exception."""
    if ti.record.claim or policies.MUTATION_HOOK in policies.in_force:
        from turnout.runner.task import mutation_hook

        mutation_hook.apply(ti)
    if user := ti.run_as_user or default_user():
        run_as(user)
    unrendered = ti.task
    with _time_limit(ti, began):
        rendered.render_fields(ti)
    # Each index of a mapped task may have been given a user of its own.
    if ti.task is not unrendered and (own := vars(ti.task).get("run_as_user")) not in (
        None,
        vars(unrendered).get("run_as_user"),
    ):
        run_as(own)
    task, context = ti.task, ti.context
    os.environ.update(context_to_airflow_vars(context, in_env_var_format=True))
    if on_start:
        # Listeners use up none of the task's execution_timeout.
        paused_at = time.time()
        on_start()
        began += time.time() - paused_at
    # Rendering may have replaced a mapped task with an operator that has its own execution_timeout.
    with open_sessions.committing(), _time_limit(ti, began):
        if task._pre_execute_hook:
            task._pre_execute_hook(context)
        task.pre_execute(context)
        if not ti.record.deferral:
            callbacks.call(task_callbacks.given(task, "on_execute_callback"), context)
        try:
            result = callables.finish(_resume(ti, ti.record.deferral) if ti.record.deferral else _start(ti))
        finally:
            # The command of a @task.bash is known only now.
            if getattr(task, "overwrite_rtif_after_execution", task.operator_name == "@task.bash"):
                rendered.copy_fields(ti)
        if isinstance(result, GeneratorType) and inspect.isgeneratorfunction(task.execute):
            result = context["outlet_events"].collect(result)
        if getattr(task, "show_return_value_in_logs", False):
            logs.note(f"Done. Returned value was: {masked(str(result)):.2000}")
        xcoms = _xcoms(ti, result)
        items = _items(ti, result if RETURN_KEY in xcoms else ti.pushed_return_value)
        if task._post_execute_hook:
            task._post_execute_hook(context, result)
        task.post_execute(context, result)
        if rendered.render_name(ti):
            logs.note(f"This index is named {rendered.name}")
    return Succeeded(ti.decision or Completed(), items), xcoms


@functools.cache
def default_user() -> str:
    return settings.text("core", "default_impersonation").strip()


def deadline(ti: TaskInstance, began: float) -> float | None:
    """An execution_timeout covers the time spent deferred, but starts anew at each poke, and after an answer."""
    if not ti.task.execution_timeout:
        return None
    began = (ti.record.was_deferred and ti.record.started_at) or began
    return began + ti.task.execution_timeout.total_seconds()


def _time_limit(ti: TaskInstance, began: float) -> AbstractContextManager[None]:
    if not (limit := ti.task.execution_timeout) or not (end := deadline(ti, began)):
        return nullcontext()
    error = exceptions.AirflowTaskTimeout(f"The task ran past its execution_timeout of {limit.total_seconds():g} s.")
    return alarm.raising_after(end - time.time(), error)


def _start(ti: TaskInstance) -> Any:
    if getattr(ti.task, "start_from_trigger", False) and (start := getattr(ti.task, "start_trigger_args", None)):
        trigger = import_string(start.trigger_cls)(**start.trigger_kwargs or {})
        ti.task.defer(trigger=trigger, method_name=start.next_method, kwargs=start.next_kwargs, timeout=start.timeout)
    return ti.task.execute(context=ti.context)


def _resume(ti: TaskInstance, deferral: Deferral) -> Any:
    assert deferral.result is not None
    result = deferral.result
    if deferral.question:
        return ti.task.resume_execution(deferral.method, {"event": answers.event_of(result.answer)}, ti.context)
    if result.timed_out or result.error:
        failure = {"error": result.error or "The trigger did not fire in time.", "timed_out": result.timed_out}
        return ti.task.resume_execution(TRIGGER_FAILED, failure, ti.context)
    payload = decode(result.payload or "null")
    if not result.ends_as:
        return ti.task.resume_execution(
            deferral.method, (decode(deferral.kwargs) or {}) | {"event": payload}, ti.context
        )
    for key, value in payload.items():
        ti.xcom_push(key, value)
    if result.ends_as is TaskState.SKIPPED:
        raise exceptions.AirflowSkipException("Its trigger skipped the task.")
    if result.ends_as is TaskState.FAILED:
        raise exceptions.AirflowException("Its trigger failed the task.")
    return None


def _xcoms(ti: TaskInstance, result: Any) -> dict[str, str]:
    if result is None or not ti.task.do_xcom_push:
        return {}
    outputs = result if ti.task.multiple_outputs else {}
    if not isinstance(outputs, Mapping) or not all(isinstance(key, str) for key in outputs):
        raise TypeError(
            f"With multiple_outputs, a task must return a dict whose keys are text. This one returned "
            f"{masked(repr(result)):.200}."
        )
    return {checked_key(key): ti._stored_xcom(key, value) for key, value in {**outputs, RETURN_KEY: result}.items()}


def _items(ti: TaskInstance, output: Any) -> int:
    """Counts the items that other tasks will be mapped over. An output that cannot be mapped fails this task."""
    if ti.task_id not in ti.topology.map_sources:
        return 0
    if ti.topology.tasks[ti.task_id].expansion:
        return int(output is not None)
    if not isinstance(output, list | tuple | set | frozenset | Mapping | MappedResults):
        returned = "nothing" if output is None else f"a value of type {type(output).__name__}"
        raise exceptions.UnmappableXComTypePushed(
            f"A task is mapped over the output of {ti.task_id}, which returned {returned}. Return a list or a dict."
        )
    assert isinstance(output, Sized)
    if len(output) > (limit := settings.integer("core", "max_map_length")):
        raise exceptions.UnmappableXComLengthPushed(
            f"A task is mapped over the output of {ti.task_id}, which has {len(output):,} items. The limit is "
            f"{limit:,}: return batches, or raise [core] max_map_length."
        )
    return len(output)


def stored_deferral(deferred: exceptions.TaskDeferred) -> Deferral:
    if isinstance(deferred.trigger, Question):
        return Deferral("", "{}", deferred.method_name, "null", question=deferred.trigger)
    path, trigger_kwargs = deferred.trigger.serialize()
    own = type(deferred.trigger)
    if path.rpartition(".")[2] == own.__name__:
        # The path from serialize() may not be importable, for example if the class is defined in a DAG file.
        path = f"{own.__module__}:{own.__qualname__}"
    return Deferral(path, stored_form(trigger_kwargs), deferred.method_name, stored_form(deferred.kwargs))
