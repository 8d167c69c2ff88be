"""Changing a DAG for one test run: a value, an exception or a function takes the place of a task's work."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from typing import Any
from unittest import mock

from turnout.core.approvals.questions import Answer
from turnout.core.errors import UserError, did_you_mean
from turnout.sdk.definition.arguments import as_list
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.mapped_operator import MappedOperator
from turnout.sdk.operators.branch import BranchMixIn
from turnout.sdk.operators.hitl import HITLOperator
from turnout.sdk.operators.python import ShortCircuitOperator
from turnout.sdk.runtime import answers, callables
from turnout.sdk.runtime.context import Context

_NO_ANSWER = object()


@contextmanager
def replacing(dag: DAG, stubs: Mapping[str, object]) -> Iterator[None]:
    """Replaces the work of some tasks until the block ends. Tasks that are forked meanwhile inherit the stubs."""
    tasks = {task.task_id: task for task in dag.tasks}
    unanswered = {task_id: _NO_ANSWER for task_id, task in tasks.items() if _asks(task)}
    with ExitStack() as undo:
        for task_id, stub in {**unanswered, **stubs}.items():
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


def _asks(task: BaseOperator) -> bool:
    return issubclass(task.operator_class if isinstance(task, MappedOperator) else type(task), HITLOperator)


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
    if isinstance(task, HITLOperator):
        return task.execute_complete(context, answers.event_of(_answer(task, result)))
    if isinstance(task, BranchMixIn):
        return task.do_branch(context, result)
    if isinstance(task, ShortCircuitOperator):
        vars(task)["execute_callable"] = lambda: result
        return ShortCircuitOperator.execute(task, context)
    return result


def _answer(task: HITLOperator, given: Any) -> Answer | None:
    """`given` is an option, a list of them, or a dict as the REST API takes it."""
    question = task._question()
    if given is _NO_ANSWER:
        advice = f"Give the answer, as in replace={{{task.task_id!r}: {question.options[0]!r}}}."
        return answers.without_a_person(question, times_out=bool(task.response_timeout), advice=advice)
    body = given if isinstance(given, Mapping) else {"chosen_options": given}
    if unknown := sorted(body.keys() - {"chosen_options", "params_input"}):
        raise UserError(f"An answer has chosen_options and params_input, but this one has {unknown[0]!r}.")
    chosen = body.get("chosen_options", question.options if len(question.options) == 1 else ())
    return question.answer(list(map(str, as_list(chosen))), body.get("params_input", {}), "test", time.time())


def _result(task: BaseOperator, stub: object, context: Context) -> Any:
    if isinstance(stub, BaseException) or (isinstance(stub, type) and issubclass(stub, BaseException)):
        raise stub
    if not callable(stub):
        return stub
    args, offered = getattr(task, "op_args", None) or (), context.copy()
    offered.update(getattr(task, "op_kwargs", None) or {})
    return callables.finish(stub(*args, **callables.determine_kwargs(stub, args, offered)))
