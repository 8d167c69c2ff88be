"""The hooks of a plugin's listeners.

They are marked as pluggy marks them, but are called here: pluggy stops at the first hook that raises, and refuses a
listener that was written for the other version of Airflow.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from turnout.core.stream import hooks

_MARK = "airflow_impl"


def hookimpl(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    def mark(function: Callable[..., Any]) -> Callable[..., Any]:
        setattr(function, _MARK, options)
        return function

    return mark(function) if function else mark


class Hook(NamedTuple):
    name: str
    function: Callable[..., Any]
    parameters: tuple[str, ...]
    options: Mapping[str, Any]

    @property
    def is_called(self) -> bool:
        is_wrapper = self.options.get("wrapper") or self.options.get("hookwrapper")
        return not is_wrapper and (self.name in hooks.IN_TASKS or self.name in hooks.IN_CONSUMER)


def hooks_of(plugin: Any) -> list[Hook]:
    """In pluggy's order, where the listener that is listed last comes first."""
    found = [hook for listener in reversed(list(plugin.listeners)) for hook in _marked(listener)]
    return sorted(found, key=lambda hook: bool(hook.options.get("trylast")) - bool(hook.options.get("tryfirst")))


def _marked(listener: object) -> Iterator[Hook]:
    """A listener is a module or an object. Its properties are not run, since they may do real work."""
    for name in dir(listener):
        if name.startswith("__") or isinstance(getattr(type(listener), name, None), property):
            continue
        function = getattr(listener, name, None)
        if inspect.isroutine(function) and isinstance(options := getattr(function, _MARK, None), Mapping):
            yield Hook(
                options.get("specname") or name, function, tuple(inspect.signature(function).parameters), options
            )
