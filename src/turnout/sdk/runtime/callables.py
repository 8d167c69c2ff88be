"""Calling users' functions with the parts of the context that they ask for."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from turnout.sdk.runtime.context import ORDINARY_NAMES, Context
from turnout.sdk.utils import signatures


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """The result is cached, so that a task's process inherits it from its DAG process."""
    try:
        return _remembered_signature(function)
    except TypeError:
        # The callable is not hashable.
        return signatures.signature(function)


@functools.lru_cache(maxsize=4096)
def _remembered_signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return signatures.signature(function)
    except ValueError:
        # Some built-in functions have no signature, and are given no arguments from the context.
        return inspect.Signature()


def determine_kwargs(func: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of `kwargs` that the function takes, which is all of them if it has **kwargs."""
    parameters = list(signature(func).parameters.values())
    by_position = {each.name for each in parameters[: len(args)] if each.kind <= each.POSITIONAL_OR_KEYWORD}
    for name in by_position:
        # A key that only some releases of Airflow have is an ordinary name in files written for the others.
        if name in kwargs and name not in ORDINARY_NAMES:
            raise ValueError(
                f"The argument {name!r} is passed by position, but the context has a value of that name too. "
                f"Pass it as {name}=..., or rename it."
            )
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
    names = kwargs if takes_all else [each.name for each in parameters if each.name in kwargs]
    return {name: kwargs[name] for name in names if name not in by_position}


def kwargs_for(task: Any, context: Context) -> dict[str, Any]:
    """Returns the keyword arguments for an operator's python_callable, from its op_kwargs and the context."""
    offered = context.copy()
    if task.has_dag() and task.dag.dialect == 3:
        # In a file written for Airflow 3, a parameter such as `conf={...}` is an ordinary one, and keeps its default.
        for name, parameter in signature(task.python_callable).parameters.items():
            if name in ORDINARY_NAMES and parameter.default is not None and parameter.default is not parameter.empty:
                offered.pop(name, None)
    offered.update(task.op_kwargs)
    return determine_kwargs(task.python_callable, task.op_args, offered)


def make_kwargs_callable(func: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(func)(lambda *args, **kwargs: func(*args, **determine_kwargs(func, args, kwargs)))


def finish(result: Any) -> Any:
    """Runs a coroutine to its end and returns its result. Any other value is returned as it is."""
    if not inspect.iscoroutine(result):
        return result
    import asyncio

    return asyncio.run(result)


def takes_dates(function: Callable[..., Any]) -> bool:
    code = getattr(function, "__code__", None)
    names = {*code.co_names, *code.co_varnames} if code else set()
    takes_all = any(each.kind is each.VAR_KEYWORD for each in signature(function).parameters.values())
    return takes_all or "get_current_context" in names or any("_date" in name or "_interval" in name for name in names)
