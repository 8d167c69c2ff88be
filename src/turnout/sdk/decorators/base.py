"""What all task decorators share: a function that makes a task each time it is called."""

import ast
import copy
import functools
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from turnout.core.backports import Self
from turnout.core.errors import did_you_mean
from turnout.sdk.definition import arguments, scope
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.expand_input import ExpandInput, KeywordSets, Product
from turnout.sdk.definition.mapped_operator import MappedOperator
from turnout.sdk.definition.xcom_arg import XComArg
from turnout.sdk.runtime import callables, context
from turnout.sdk.utils import signatures


class DecoratedOperator(BaseOperator):
    """An operator that a decorator makes must list this first among its bases."""

    template_fields: Sequence[str] = ("op_args", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        kwargs_to_upstream: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.python_callable: Callable[..., Any] = python_callable
        self.op_args: Any = op_args or ()
        unfilled = list(callables.signature(python_callable).parameters)[len(self.op_args) :]
        defaults = {name: self._defaults[name] for name in unfilled if name in self._defaults}
        self.op_kwargs: Any = {**defaults, **(op_kwargs or {})}
        _check_call(python_callable, self.op_args, self.op_kwargs)
        call = {"python_callable": python_callable, "op_args": self.op_args, "op_kwargs": self.op_kwargs}
        passed_on = call if _wraps_a_callable(type(self).__mro__) else {}
        super().__init__(**{**(kwargs_to_upstream or {}), **passed_on, **kwargs})

    def get_python_source(self) -> str:
        """Providers' decorators call this, to run the function in a container."""
        from turnout.sdk.interpreters.payload import definition_in, function_source

        return ast.unparse(definition_in(function_source(self.python_callable)))


@functools.cache
def _wraps_a_callable(bases: tuple[type, ...]) -> bool:
    later = [base for base in bases[bases.index(DecoratedOperator) + 1 :] if BaseOperator in base.__mro__]
    return any("python_callable" in arguments.accepted(base) for base in later)


def _check_call(
    function: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any], *, whole: bool = True
) -> None:
    signature = callables.signature(function)
    name = getattr(function, "__name__", "The function")
    try:
        given = signature.bind_partial(*args, **kwargs).arguments
    except TypeError as error:
        unknown = next((keyword for keyword in kwargs if keyword not in signature.parameters), None)
        raise TypeError(f"{name}(): {error}.{did_you_mean(unknown, signature.parameters) if unknown else ''}") from None
    for each in signature.parameters.values() if whole else ():
        is_required = each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if is_required and each.name not in given and each.name not in context.KEYS:
            raise TypeError(f"{name}() needs the argument {each.name!r}.")


class TaskDecorator:
    """A function under @task. Calling it adds a task to the DAG, and gives that task's output."""

    __name__: str

    def __init__(
        self, function: Callable[..., Any], operator_class: type[BaseOperator], kwargs: dict[str, Any]
    ) -> None:
        if not callable(function):
            raise TypeError(f"@task takes keyword arguments only, such as task_id={function!r}.")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.operator_class = operator_class
        self.kwargs = kwargs
        self.is_setup = False
        self.is_teardown = False
        self.on_failure_fail_dagrun: bool | None = None
        self._partial_kwargs: dict[str, Any] = {}
        self._defined_at = scope.user_location()
        arguments.refuse_unknown(operator_class, kwargs)
        if "trigger_rule" in kwargs:
            arguments.trigger_rule(kwargs["trigger_rule"])
        if kwargs.get("multiple_outputs") is None:
            kwargs["multiple_outputs"] = _returns_mapping(function)

    def __repr__(self) -> str:
        return f"<the @task function {getattr(self.function, '__name__', self.function)}>"

    @property
    def multiple_outputs(self) -> bool:
        return bool(self.kwargs["multiple_outputs"])

    def __call__(self, *args: Any, **kwargs: Any) -> XComArg:
        if scope.task_context is not None and not scope.open_dags and "dag" not in self.kwargs:
            raise RuntimeError(
                f"{self!r} was called inside a running task, where it cannot make another task. "
                "To call the plain function, use its `.function`."
            )
        return self._finish(self.operator_class(**self._operator_kwargs(args, kwargs)))

    def override(self, **kwargs: Any) -> Self:
        """Returns a copy with different operator arguments."""
        changed = copy.copy(self)
        changed.on_failure_fail_dagrun = kwargs.pop("on_failure_fail_dagrun", self.on_failure_fail_dagrun)
        arguments.refuse_unknown(self.operator_class, kwargs)
        changed.kwargs, changed._defined_at = self.kwargs | kwargs, scope.user_location()
        return changed

    def partial(self, **kwargs: Any) -> Self:
        """Returns a copy with the arguments that all instances of a mapped task share."""
        _check_call(self.function, (), kwargs, whole=False)
        changed = copy.copy(self)
        changed._partial_kwargs = self._partial_kwargs | kwargs
        return changed

    def expand(self, **kwargs: Any) -> XComArg:
        _check_call(self.function, (), kwargs, whole=False)
        if twice := kwargs.keys() & self._partial_kwargs.keys():
            raise TypeError(f"{twice.pop()!r} is given to both partial() and expand(). Keep one.")
        return self._mapped(Product(kwargs), strict=True)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> XComArg:
        return self._mapped(KeywordSets(kwargs), strict=strict)

    def _mapped(self, expand_input: ExpandInput, *, strict: bool) -> XComArg:
        kwargs = self._operator_kwargs((), {})
        return self._finish(
            MappedOperator.of(self.operator_class, kwargs, expand_input, expands_op_kwargs=True, strict=strict)
        )

    def _operator_kwargs(self, args: Collection[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        label = self.kwargs.get("task_id") or self.function.__name__
        label = scope.get_unique_task_id(label, self.kwargs.get("dag"), self.kwargs.get("task_group"))
        call = {"python_callable": self.function, "op_args": args, "op_kwargs": {**self._partial_kwargs, **kwargs}}
        return {"doc_md": self.function.__doc__} | self.kwargs | call | {"task_id": label}

    def _finish(self, task: BaseOperator) -> XComArg:
        task.defined_at = self._defined_at
        if self.is_setup:
            task.as_setup()
        if self.is_teardown:
            if "trigger_rule" in self.kwargs:
                raise ValueError("A teardown has a trigger rule of its own. Remove trigger_rule.")
            task.as_teardown(on_failure_fail_dagrun=self.on_failure_fail_dagrun)
        return task.output


def _returns_mapping(function: Callable[..., Any]) -> bool:
    try:
        annotation = getattr(function, "__annotations__", {}).get("return")
    except NameError:
        annotation = signatures.signature(function).return_annotation
    if isinstance(annotation, str):
        # Only the return annotation is evaluated, since the others may use names that are not imported.
        holder = type("Holder", (), {"__annotations__": {"result": annotation}})
        try:
            annotation = typing.get_type_hints(holder, getattr(function, "__globals__", {}))["result"]
        except (NameError, TypeError, AttributeError, SyntaxError):
            return False
    annotation = typing.get_origin(annotation) or annotation
    return isinstance(annotation, type) and issubclass(annotation, Mapping)


def task_decorator_factory(
    python_callable: Callable[..., Any] | None = None, *, decorated_operator_class: type[BaseOperator], **kwargs: Any
) -> Any:
    """Serves both as @decorator and as @decorator(arguments)."""
    if python_callable is None:
        return lambda function: TaskDecorator(function, decorated_operator_class, dict(kwargs))
    return TaskDecorator(python_callable, decorated_operator_class, kwargs)
