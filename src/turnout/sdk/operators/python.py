"""Tasks that call a Python function."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from turnout.core import skips
from turnout.sdk import callables
from turnout.sdk.base_operator import BaseOperator
from turnout.sdk.branching import BranchMixIn, SkipMixin
from turnout.sdk.context import Context


class PythonOperator(BaseOperator):
    """The function gets op_args, op_kwargs, and whichever keys of the context it names."""

    template_fields: Sequence[str] = ("templates_dict", "op_args", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: dict[str, Any] | None = None,
        templates_exts: Sequence[str] | None = None,
        show_return_value_in_logs: bool = True,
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
        if templates_exts:
            self.template_ext = templates_exts
        self.show_return_value_in_logs = show_return_value_in_logs

    def execute(self, context: Context) -> Any:
        context["templates_dict"] = self.templates_dict
        self.op_kwargs = self.determine_kwargs(context)
        result = self.execute_callable()
        if inspect.isgenerator(result) and inspect.isgeneratorfunction(inspect.unwrap(self.python_callable)):
            result = context["outlet_events"].collect(result)
        return result

    def determine_kwargs(self, context: Context) -> Mapping[str, Any]:
        return callables.kwargs_for(self, context)

    def execute_callable(self) -> Any:
        return callables.finish(self.python_callable(*self.op_args, **self.op_kwargs))

    def _uses_dates(self) -> bool:
        return callables.takes_dates(self.python_callable)


class BranchPythonOperator(PythonOperator, BranchMixIn):
    """The function returns the ids to follow. Every other task directly downstream is skipped."""

    def execute(self, context: Context) -> Any:
        return self.do_branch(context, super().execute(context))


class ShortCircuitOperator(PythonOperator, SkipMixin):
    """If the function's result is false, all that follows is skipped, except teardowns."""

    def __init__(self, *, ignore_downstream_trigger_rules: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules

    def execute(self, context: Context) -> Any:
        condition = super().execute(context)
        self.log.info("Condition result is %.2000s", condition)
        if condition:
            self.log.info("Proceeding with downstream tasks...")
        else:
            self.log.info("Skipping downstream tasks...")
            topology = context["ti"].topology
            skipped = skips.cut_off(topology, self.task_id, all_descendants=self.ignore_downstream_trigger_rules)
            self._decide("short_circuit", condition, skipped)
        return condition
