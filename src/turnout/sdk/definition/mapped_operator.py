"""A task that becomes one instance for each item: partial(...).expand(...)."""

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from turnout.sdk.definition import arguments
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.expand_input import ExpandInput, KeywordSets, Product
from turnout.sdk.runtime.callables import takes_dates
from turnout.sdk.runtime.context import Context

if TYPE_CHECKING:
    import jinja2

# The scheduler needs these before any item exists, so they cannot vary by item.
_SHARED = {"task_id", "dag", "task_group", "trigger_rule", "retries", "retry_delay", "retry_exponential_backoff", "sla"}
# These arguments are kept as attributes, which a DAG file or a policy may change after expand().
_CHANGEABLE = arguments.accepted(BaseOperator) - {"task_id", "task_group", "params", "default_args"}
_OF_THE_CLASS = (
    *("template_fields", "template_ext", "template_fields_renderers", "ui_color", "ui_fgcolor"),
    *("custom_operator_name", "inherits_from_empty_operator"),
)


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
            if name in _SHARED or (name == "total_timeout" and not arguments.has_own(self.operator_class, name)):
                raise TypeError(f"{name!r} is the same for all instances of a task, so it belongs in partial().")
        return MappedOperator.of(self.operator_class, self.kwargs, Product(mapped_kwargs))

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> "MappedOperator":
        return MappedOperator.of(self.operator_class, self.kwargs, KeywordSets(kwargs), strict=strict)


class MappedOperator(BaseOperator):
    """Holds the arguments from which the task's process builds the real operator, once it knows its item."""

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
        if expands_op_kwargs:
            self.op_kwargs_expand_input = expand_input
        self._strict = strict
        for name in _OF_THE_CLASS:
            setattr(self, name, getattr(operator_class, name))
        super().__init__(**kwargs)
        self._as_made = {
            name: copy.copy(value) if isinstance(value, list | dict) else value
            for name, value in vars(self).items()
            if name in _CHANGEABLE
        }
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

    def __repr__(self) -> str:
        return f"<Mapped({self.task_type}): {self.__dict__.get('task_id')}>"

    @property
    def python_callable(self) -> Callable[..., Any]:
        if "python_callable" not in self.partial_kwargs:
            raise AttributeError(f"{self!r} has no python_callable that all its instances share.")
        return self.partial_kwargs["python_callable"]  # type: ignore[no-any-return]

    @python_callable.setter
    def python_callable(self, function: Callable[..., Any]) -> None:
        self.partial_kwargs["python_callable"] = function

    @property
    def task_type(self) -> str:
        return self.operator_class.__name__

    def unmap(self, context: Context) -> BaseOperator:
        item = self.expand_input.arguments(context["ti"].map_index)
        values = {name: argument.value for name, argument in item.items()}
        shared = self.partial_kwargs["op_kwargs"] if self._expands_op_kwargs else self.partial_kwargs
        if self._strict and (twice := values.keys() & shared.keys()):
            raise TypeError(f"{twice.pop()!r} is given both to partial() and by the item. Keep one.")
        if self._expands_op_kwargs:
            values = {"op_kwargs": shared | values}
        defaults = {name: value for name, value in self._defaults.items() if name != "dag"}
        # The operator is built outside any DAG, so that making it adds no task and no edge.
        task = self.operator_class.__new__(self.operator_class)
        task.defined_at, task._defaults = self.defined_at, defaults
        task.__init__(**self.partial_kwargs | self._changes() | values)  # type: ignore[misc]
        task._take_place_of(self)
        task.trigger_rule, task.task_display_name = self.trigger_rule, self.task_display_name
        task.start_date, task.end_date = self._start_date, self._end_date
        task.params, own_params = type(self.params)(self.params), task.params
        task.params.update(own_params)
        task._final_values = {id(argument.value) for argument in item.values() if not argument.from_file}
        return task

    def _changes(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name in _CHANGEABLE and value != self._as_made.get(name)
        }

    def render_template_fields(self, context: Context, jinja_env: "jinja2.Environment | None" = None) -> None:
        """Builds the real operator for the context's map index, puts it in the context, and renders it."""
        context["task"] = context["ti"].task = self.unmap(context)
        context["task"].render_template_fields(context, jinja_env)

    def dry_run(self) -> None:
        raise NotImplementedError(f"{self!r} has no fields to show until a run expands it.")

    def _templated_values(self) -> list[Any]:
        shared = [self.partial_kwargs.get(field) for field in self.operator_class.template_fields]
        return [*shared, *self.expand_input.sources]

    def _uses_dates(self) -> bool:
        return not self._expands_op_kwargs or takes_dates(self.partial_kwargs["python_callable"])
