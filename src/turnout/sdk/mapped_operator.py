"""A task that becomes one instance for each item: partial(...).expand(...)."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from turnout.sdk import arguments
from turnout.sdk.base_operator import BaseOperator
from turnout.sdk.expand_input import ExpandInput, KeywordSets, Product

if TYPE_CHECKING:
    from turnout.sdk.context import Context

# The scheduler needs these before any item exists, so they cannot vary by item.
_SHARED = {"task_id", "dag", "task_group", "trigger_rule", "retries", "retry_delay", "retry_exponential_backoff"}


class OperatorPartial:
    def __init__(self, operator_class: type[BaseOperator], kwargs: dict[str, Any]) -> None:
        arguments.refuse_unknown(operator_class, kwargs)
        self.operator_class = operator_class
        self.kwargs = kwargs

    def expand(self, **mapped_kwargs: Any) -> "MappedOperator":
        arguments.refuse_unknown(self.operator_class, mapped_kwargs)
        for name in mapped_kwargs:
            if name in self.kwargs:
                raise TypeError(f"{name!r} is given to both partial() and expand(). Keep one.")
            if name in _SHARED:
                raise TypeError(f"{name!r} is the same for all instances of a task, so it belongs in partial().")
        return MappedOperator.of(self.operator_class, self.kwargs, Product(mapped_kwargs))

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> "MappedOperator":
        return MappedOperator.of(self.operator_class, self.kwargs, KeywordSets(kwargs), strict=strict)


class MappedOperator(BaseOperator):
    """Holds what the real operator is to be built from, once the task's process knows its item."""

    is_mapped = True

    def __init__(
        self,
        *,
        operator_class: type[BaseOperator],
        partial_kwargs: dict[str, Any],
        expand_input: ExpandInput,
        expands_op_kwargs: bool,
        strict: bool,
        **kwargs: Any,
    ) -> None:
        self.operator_class = operator_class
        self.partial_kwargs = partial_kwargs
        self.expand_input = expand_input
        self._expands_op_kwargs = expands_op_kwargs
        self._strict = strict
        self.template_ext = operator_class.template_ext
        self.custom_operator_name = operator_class.custom_operator_name
        self.inherits_from_empty_operator = operator_class.inherits_from_empty_operator
        super().__init__(**kwargs)
        if self.task_group and self.task_group.closest_mapped():
            raise NotImplementedError("A task cannot be expanded inside a task group that is itself expanded.")

    @classmethod
    def of(
        cls,
        operator_class: type[BaseOperator],
        kwargs: Mapping[str, Any],
        expand_input: ExpandInput,
        *,
        expands_op_kwargs: bool = False,
        strict: bool = True,
    ) -> "MappedOperator":
        return cls(
            operator_class=operator_class,
            partial_kwargs={name: value for name, value in kwargs.items() if name not in ("dag", "task_group")},
            expand_input=expand_input,
            expands_op_kwargs=expands_op_kwargs,
            strict=strict,
            **{name: value for name, value in kwargs.items() if name in arguments.accepted(BaseOperator)},
        )

    @property
    def task_type(self) -> str:
        return self.operator_class.__name__

    def unmap(self, context: "Context") -> BaseOperator:
        item = self.expand_input.arguments(context["ti"].map_index)
        values = {name: argument.value for name, argument in item.items()}
        shared = self.partial_kwargs["op_kwargs"] if self._expands_op_kwargs else self.partial_kwargs
        if self._strict and (twice := values.keys() & shared.keys()):
            raise TypeError(f"{twice.pop()!r} is given both to partial() and by the item. Keep one.")
        if self._expands_op_kwargs:
            values = {"op_kwargs": shared | values}
        defaults = {name: value for name, value in self._defaults.items() if name != "dag"}
        # Built in no DAG, so that making it adds no task and no edge.
        task = self.operator_class.__new__(self.operator_class)
        task.defined_at, task._defaults = self.defined_at, defaults
        task.__init__(**self.partial_kwargs | values)  # type: ignore[misc]
        task._stand_in_for(self)
        task.trigger_rule, task.task_display_name = self.trigger_rule, self.task_display_name
        task.start_date, task.end_date = self._start_date, self._end_date
        task.params, own_params = type(self.params)(self.params), task.params
        task.params.update(own_params)
        task._final_values = {id(argument.value) for argument in item.values() if not argument.from_file}
        return task

    def _templated_values(self) -> list[Any]:
        shared = [self.partial_kwargs.get(field) for field in self.operator_class.template_fields]
        return [*shared, *self.expand_input.sources]

    def _uses_dates(self) -> bool:
        from turnout.sdk.callables import takes_dates

        return not self._expands_op_kwargs or takes_dates(self.partial_kwargs["python_callable"])
