"""@task_group."""

import copy
import functools
from collections.abc import Callable
from typing import Any, overload

from turnout.core.backports import Self
from turnout.sdk.definition import arguments
from turnout.sdk.definition.expand_input import ExpandInput, KeywordSets, MappedArgument, Product
from turnout.sdk.definition.task_group import MappedTaskGroup, TaskGroup

Function = Callable[..., Any]


class TaskGroupDecorator:
    """A function under @task_group. Calling it makes a group, and returns the function's result or else the group."""

    def __init__(self, function: Function, tg_kwargs: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.tg_kwargs: dict[str, Any] = {"group_id": function.__name__, "tooltip": function.__doc__ or ""} | tg_kwargs
        self._partial_kwargs: dict[str, Any] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        options: dict[str, Any] = {**self.tg_kwargs, "add_suffix_on_collision": True}
        return self._fill(TaskGroup(**options), *args, **kwargs)

    def override(self, **kwargs: Any) -> Self:
        changed = copy.copy(self)
        changed.tg_kwargs = self.tg_kwargs | kwargs
        return changed

    def partial(self, **kwargs: Any) -> Self:
        changed = copy.copy(self)
        changed._partial_kwargs = self._partial_kwargs | kwargs
        return changed

    def expand(self, **kwargs: Any) -> Any:
        if twice := kwargs.keys() & self._partial_kwargs.keys():
            raise TypeError(f"{twice.pop()!r} is given to both partial() and expand(). Keep one.")
        product = Product(kwargs)
        return self._fill(self._mapped(product), **{name: MappedArgument(product, name) for name in kwargs})

    def expand_kwargs(self, kwargs: Any) -> Any:
        sets = KeywordSets(kwargs)
        placeholders = {
            name: MappedArgument(sets, name, () if parameter.default is parameter.empty else [parameter.default])
            for name, parameter in arguments.named_parameters(self.function).items()
            if name not in self._partial_kwargs
        }
        return self._fill(self._mapped(sets), **placeholders)

    def _mapped(self, expand_input: ExpandInput) -> MappedTaskGroup:
        return MappedTaskGroup(**self.tg_kwargs | {"add_suffix_on_collision": True}, expand_input=expand_input)

    def _fill(self, group: TaskGroup, /, *args: Any, **kwargs: Any) -> Any:
        with group:
            result = self.function(*args, **self._partial_kwargs | kwargs)
        return group if result is None else result


@overload
def task_group(group_id: Function) -> TaskGroupDecorator: ...
@overload
def task_group(group_id: str | None = None, **kwargs: Any) -> Callable[[Function], TaskGroupDecorator]: ...
def task_group(group_id: str | Function | None = None, **kwargs: Any) -> Any:
    if callable(group_id):
        return TaskGroupDecorator(group_id, kwargs)
    return lambda function: TaskGroupDecorator(function, kwargs | ({"group_id": group_id} if group_id else {}))
