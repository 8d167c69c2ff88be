"""Tasks that call a Python function."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from turnout.core import skips
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.operators.branch import BranchMixIn, SkipMixin
from turnout.sdk.runtime import callables
from turnout.sdk.runtime.context import Context, get_current_context
from turnout.sdk.task_instance import TaskInstance


class NotCallableError(AirflowException, TypeError):
    pass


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
            raise NotCallableError(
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
    """If the function's result is false, every downstream task is skipped, except teardowns."""

    # This holds the function's result, if that was false.
    _stopped_by: Sequence[object] = ()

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
            self._stopped_by = [condition]
            if self.downstream_task_ids:
                below = self.get_flat_relatives() if self.ignore_downstream_trigger_rules else self.downstream_list
                self.skip(**self._skip_arguments(context), tasks=[task for task in below if not task.is_teardown])
            elif isinstance(context.get("ti"), TaskInstance):
                self._skip_ids(())
        return condition

    def _skip_arguments(self, context: Context) -> dict[str, Any]:
        """Returns the other arguments of skip(), which a subclass may override as in Airflow 2 or as in 3."""
        takes = callables.signature(self.skip).parameters
        if "ti" in takes or ("dag_run" not in takes and self._dialect == 3):
            return {"ti": context.get("ti")}
        offered = {
            "dag_run": context.get("dag_run"),
            "execution_date": context.get("logical_date"),
            "map_index": getattr(context.get("ti"), "map_index", -1),
        }
        return callables.determine_kwargs(self.skip, (), offered)

    def _skip_ids(self, task_ids: tuple[str, ...]) -> None:
        if not self._stopped_by:
            return super()._skip_ids(task_ids)
        reached = skips.within_reach(get_current_context()["ti"].topology, self.task_id, task_ids)
        return self._decide("short_circuit", self._stopped_by[0], reached)
