"""@task and its variants, @setup and @teardown."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, Protocol, cast, overload

from turnout.core.errors import did_you_mean
from turnout.sdk.decorators.base import TaskDecorator, task_decorator_factory
from turnout.sdk.exceptions import AirflowSkipException
from turnout.sdk.runtime.context import Context
from turnout.sdk.utils.helpers import import_string

Function = Callable[..., Any]

# The operator class of each variant, which is imported on first use.
VARIANTS = {
    "python": "turnout.sdk.decorators.operators:PythonTask",
    "branch": "turnout.sdk.decorators.operators:BranchTask",
    "short_circuit": "turnout.sdk.decorators.operators:ShortCircuitTask",
    "sensor": "turnout.sdk.decorators.operators:SensorTask",
    "bash": "turnout.sdk.decorators.bash:BashTask",
    "virtualenv": "turnout.sdk.decorators.other_python:VirtualenvTask",
    "branch_virtualenv": "turnout.sdk.decorators.other_python:BranchVirtualenvTask",
    "external_python": "turnout.sdk.decorators.other_python:ExternalPythonTask",
    "branch_external_python": "turnout.sdk.decorators.other_python:BranchExternalPythonTask",
}


class Variant(Protocol):
    @overload
    def __call__(self, python_callable: Function, **kwargs: Any) -> TaskDecorator: ...
    @overload
    def __call__(self, **kwargs: Any) -> Callable[[Function], TaskDecorator]: ...


class TaskDecorators:
    """The class of `task`. Its keyword arguments are passed to the operator."""

    def __init__(self, **preset: Any) -> None:
        self._preset = preset

    @overload
    def __call__(self, python_callable: Function, **kwargs: Any) -> TaskDecorator: ...
    @overload
    def __call__(self, **kwargs: Any) -> Callable[[Function], TaskDecorator]: ...
    def __call__(self, python_callable: Any = None, **kwargs: Any) -> Any:
        return self.python(python_callable, **kwargs)

    def __getattr__(self, name: str) -> Variant:
        if name not in VARIANTS:
            return cast(Variant, functools.partial(_from_provider(name), **self._preset))
        module, _, class_name = VARIANTS[name].partition(":")
        operator_class = getattr(importlib.import_module(module), class_name)

        def variant(python_callable: Function | None = None, **kwargs: Any) -> Any:
            return task_decorator_factory(
                python_callable, decorated_operator_class=operator_class, **self._preset | kwargs
            )

        return variant

    def run_if(
        self, condition: Callable[[Context], object], skip_message: str | None = None
    ) -> Callable[[TaskDecorator], TaskDecorator]:
        return _skipping(lambda context: not condition(context), skip_message or "its run_if condition was false")

    def skip_if(
        self, condition: Callable[[Context], object], skip_message: str | None = None
    ) -> Callable[[TaskDecorator], TaskDecorator]:
        return _skipping(condition, skip_message or "its skip_if condition was true")


task = TaskDecorators()


def _from_provider(name: str) -> Any:
    # Python and its tools probe objects for such names, which must not set off the import of every provider.
    if name.startswith("_"):
        raise AttributeError(name)
    from turnout.sdk.extensions import provider_names, providers

    offered = providers.task_decorators()
    if name in offered:
        return import_string(offered[name])
    if provider := provider_names.BY_DECORATOR.get(name):
        raise AttributeError(f"@task.{name} is not installed. {provider_names.how_to_install(provider)}")
    raise AttributeError(f"Turnout has no @task.{name}.{did_you_mean(name, [*VARIANTS, *offered])}")


def _skipping(should_skip: Callable[[Context], object], message: str) -> Callable[[TaskDecorator], TaskDecorator]:
    def decorate(decorated: TaskDecorator) -> TaskDecorator:
        if not isinstance(decorated, TaskDecorator):
            raise TypeError("@task.run_if and @task.skip_if go above a @task decorator.")
        earlier_hook = decorated.kwargs.get("pre_execute")

        def hook(context: Context) -> None:
            if should_skip(context):
                raise AirflowSkipException(message)
            if earlier_hook:
                earlier_hook(context)

        decorated.kwargs["pre_execute"] = hook
        return decorated

    return decorate


def _as_task(function: Function) -> TaskDecorator:
    if hasattr(function, "tg_kwargs"):
        raise TypeError("A task group cannot be a setup or a teardown. Mark the tasks inside it.")
    return function if isinstance(function, TaskDecorator) else task(function)


def setup(func: Function) -> TaskDecorator:
    decorated = _as_task(func)
    decorated.is_setup = True
    return decorated


@overload
def teardown(_func: Function) -> TaskDecorator: ...
@overload
def teardown(*, on_failure_fail_dagrun: bool = False) -> Callable[[Function], TaskDecorator]: ...
def teardown(_func: Function | None = None, *, on_failure_fail_dagrun: bool = False) -> Any:
    def decorate(function: Function) -> TaskDecorator:
        decorated = _as_task(function)
        decorated.is_teardown, decorated.on_failure_fail_dagrun = True, on_failure_fail_dagrun
        return decorated

    return decorate if _func is None else decorate(_func)
