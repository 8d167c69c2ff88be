"""The callbacks of a DeadlineAlert."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from turnout.sdk.notify.notifier import BaseNotifier
from turnout.sdk.runtime import callables
from turnout.sdk.utils.helpers import import_string


class Callback:
    """A function or a notifier's class, or the import path of one, with the arguments to call it with."""

    def __init__(self, callback_callable: Callable[..., Any] | str, kwargs: Mapping[str, Any] | None = None) -> None:
        self.kwargs = dict(kwargs or {})
        if "context" in self.kwargs:
            raise ValueError("A callback is given its context when it is called. Remove 'context' from kwargs.")
        self._function = None if isinstance(callback_callable, str) else callback_callable
        if isinstance(callback_callable, str):
            self.path = callback_callable.strip()
            if "." not in self.path or not all(map(str.isidentifier, self.path.split("."))):
                raise ImportError(f"{self.path!r} is not an import path, such as 'alerts.page_on_call'.")
            # As in Airflow, a module may be there only by the time that the deadline is missed.
            with contextlib.suppress(ImportError):
                self._check(import_string(self.path))
        else:
            named = callback_callable if hasattr(callback_callable, "__qualname__") else type(callback_callable)
            self.path = f"{named.__module__}.{named.__qualname__}"
            self._check(callback_callable)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and (other.path, other.kwargs) == (self.path, self.kwargs)

    def __hash__(self) -> int:
        return hash(self.path)

    def _check(self, function: object) -> None:
        if not callable(function):
            raise AttributeError(f"The callback {function!r} cannot be called.")

    def _call(self, context: dict[str, Any]) -> None:
        function = self._function or import_string(self.path)
        if not isinstance(function, BaseNotifier):
            function = function(**self.kwargs, **callables.determine_kwargs(function, (), {"context": context}))
        callables.finish(self._follow_up(function, context))

    def _follow_up(self, result: Any, context: dict[str, Any]) -> Any:
        """Calling a class, such as a notifier's, has only made the object that is to be called."""
        if not callable(result):
            return result
        by_name = callables.determine_kwargs(result, (), {"context": context})
        return result(**by_name) if by_name or not callables.signature(result).parameters else result(context)


class SyncCallback(Callback):
    def __init__(
        self,
        callback_callable: Callable[..., Any] | str,
        kwargs: Mapping[str, Any] | None = None,
        executor: str | None = None,
    ) -> None:
        super().__init__(callback_callable, kwargs)
        self.executor = executor


class AsyncCallback(Callback):
    def _check(self, function: object) -> None:
        super()._check(function)
        if not (inspect.iscoroutinefunction(function) or hasattr(function, "__await__")):
            raise AttributeError(f"{self.path} is not awaitable. Define it with `async def`, or use SyncCallback.")

    def _follow_up(self, result: Any, context: dict[str, Any]) -> Any:
        if isinstance(result, BaseNotifier):
            if type(result).async_notify is BaseNotifier.async_notify:
                return result(context)
            result.context = context
        return _awaited(result)


async def _awaited(awaitable: Awaitable[object]) -> None:
    await awaitable
