"""A sensor that calls a Python function."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from turnout.sdk.runtime import callables
from turnout.sdk.runtime.context import Context
from turnout.sdk.sensors.base import BaseSensorOperator, PokeReturnValue


class PythonSensor(BaseSensorOperator):
    template_fields: Sequence[str] = ("templates_dict", "op_args", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not callable(python_callable):
            raise TypeError(
                f"python_callable must be a function, but is {python_callable!r}. Pass the function without calling it."
            )
        self.python_callable = python_callable
        self.op_args = op_args or ()
        self.op_kwargs = op_kwargs or {}
        self.templates_dict = templates_dict

    def poke(self, context: Context) -> PokeReturnValue:
        context["templates_dict"] = self.templates_dict
        result = callables.finish(self.python_callable(*self.op_args, **callables.kwargs_for(self, context)))
        return result if isinstance(result, PokeReturnValue) else PokeReturnValue(bool(result))

    def _uses_dates(self) -> bool:
        return callables.takes_dates(self.python_callable)
