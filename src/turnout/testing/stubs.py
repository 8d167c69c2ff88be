"""Changing a DAG for one test run: a value, an exception or a function takes the place of a task's work."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from typing import Any
from unittest import mock

from turnout.core.errors import UserError, did_you_mean
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.mapped_operator import MappedOperator
from turnout.sdk.operators.branch import BranchMixIn
from turnout.sdk.operators.python import ShortCircuitOperator
from turnout.sdk.runtime import callables
from turnout.sdk.runtime.context import Context


@contextmanager
def replacing(dag: DAG, stubs: Mapping[str, object]) -> Iterator[None]:
    """Replaces the work of some tasks until the block ends. Tasks that are forked meanwhile inherit the stubs."""
    tasks = {task.task_id: task for task in dag.tasks}
    with ExitStack() as undo:
        for task_id, stub in stubs.items():
            if task_id not in tasks and (mapped := task_id.partition("[")[0]) in tasks:
                raise UserError(f"One index cannot be replaced. Replace {mapped!r} with a function of its arguments.")
            if task_id not in tasks:
                raise UserError(f"{dag.dag_id} has no task {task_id!r}.{did_you_mean(task_id, tasks)}")
            undo.enter_context(mock.patch.dict(vars(tasks[task_id]), _changes(tasks[task_id], stub)))
        yield


@contextmanager
def retrying_at_once(dag: DAG) -> Iterator[None]:
    """Removes the retry delays, so that a task which is meant to fail does not keep a test waiting for minutes."""
    with ExitStack() as undo:
        for task in (task for task in dag.tasks if task.retries):
            undo.enter_context(mock.patch.dict(vars(task), retry_delay=timedelta(0), retry_exponential_backoff=False))
        yield


def _changes(task: BaseOperator, stub: object) -> dict[str, object]:
    changes: dict[str, object] = {"inherits_from_empty_operator": False, "start_from_trigger": False}
    if isinstance(task, MappedOperator):
        return changes | {"unmap": partial(_unmap, task, stub)}
    return changes | {"execute": partial(_execute, task, stub)}


def _unmap(mapped: MappedOperator, stub: object, context: Context) -> BaseOperator:
    task = type(mapped).unmap(mapped, context)
    vars(task).update(_changes(task, stub))
    return task


def _execute(task: BaseOperator, stub: object, context: Context) -> Any:
    result = _result(task, stub, context)
    if isinstance(task, BranchMixIn):
        return task.do_branch(context, result)
    if isinstance(task, ShortCircuitOperator):
        vars(task)["execute_callable"] = lambda: result
        return ShortCircuitOperator.execute(task, context)
    return result


def _result(task: BaseOperator, stub: object, context: Context) -> Any:
    if isinstance(stub, BaseException) or (isinstance(stub, type) and issubclass(stub, BaseException)):
        raise stub
    if not callable(stub):
        return stub
    args, offered = getattr(task, "op_args", None) or (), context.copy()
    offered.update(getattr(task, "op_kwargs", None) or {})
    return callables.finish(stub(*args, **callables.determine_kwargs(stub, args, offered)))
