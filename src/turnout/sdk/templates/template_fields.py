"""Filling in an operator's template fields: Jinja in text, and the outputs of other tasks."""

import os
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2

    from turnout.sdk.definition.base_operator import BaseOperator
    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.runtime.context import Context


class Resolvable:
    """A placeholder in a DAG file for a value that exists only in a run."""

    def resolve(self, context: "Context") -> Any:
        raise NotImplementedError

    def references(self) -> "Iterator[BaseOperator]":
        """Yields the tasks that the value comes from."""
        return iter(())


class Templated:
    """A value whose text, as str() gives it, is a template."""

    def _with_text(self, text: str) -> Any:
        raise NotImplementedError


class LiteralValue(Resolvable):
    def __init__(self, value: Any) -> None:
        self.value = value

    def resolve(self, context: "Context") -> Any:
        return self.value


def literal(value: Any) -> LiteralValue:
    """Keeps a value from being rendered."""
    return LiteralValue(value)


def _template_fields(value: object) -> Any:
    if isinstance(value, type):
        return ()
    return getattr(type(value), "template_fields", ()) or getattr(value, "__dict__", {}).get("template_fields", ())


def contents(value: object) -> Iterator[object]:
    """Yields the strings and Resolvables that rendering the value would visit."""
    stack, seen = [value], set()
    while stack:
        value = stack.pop()
        if isinstance(value, str | Resolvable):
            yield value
        elif isinstance(value, Templated):
            yield str(value)
        elif id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, list | tuple | set):
                stack += value
            elif isinstance(value, dict):
                stack += value.values()
            else:
                stack += [getattr(value, field, None) for field in _template_fields(value)]


def references(value: object) -> "Iterator[BaseOperator]":
    for found in contents(value):
        if isinstance(found, Resolvable):
            yield from found.references()


def files_named(dag: "DAG") -> Iterator[str]:
    """The template files that the DAG's tasks name, as far as they exist."""
    folders = [dag.folder, *(dag.template_searchpath or ())]
    for task in dag.tasks:
        if endings := tuple(task.template_ext):
            for name in contents(task._templated_values()):
                if isinstance(name, str) and name.endswith(endings):
                    paths = (os.path.abspath(f"{folder}/{name}") for folder in folders)
                    yield from filter(os.path.isfile, paths)


def needs_jinja(text: str, task: "BaseOperator") -> bool:
    """Returns False if Jinja would only strip the last newline from the text, so most tasks never import Jinja."""
    return (
        any(mark in text for mark in ("{{", "{%", "{#", "\r"))
        or text.endswith(tuple(task.template_ext))
        or task.renders_natively
        or bool(task.has_dag() and task.dag.jinja_environment_kwargs)
    )


class Renderer:
    """Renders a task's values, except those whose id() is in `finished`: data from another task is never a template."""

    def __init__(
        self,
        task: "BaseOperator",
        context: "Context",
        environment: "jinja2.Environment | None" = None,
        finished: Collection[int] = (),
    ) -> None:
        self._task = task
        self._context = context
        self._environment = environment
        self._finished = set(finished)

    def render_fields(self, owner: object, fields: Sequence[str]) -> None:
        self._finished.add(id(owner))
        for field in fields:
            if not hasattr(owner, field):
                raise AttributeError(f"{type(owner).__name__} lists {field!r} in template_fields, but never sets it.")
            value = getattr(owner, field)
            if owner is self._task and self._is_field_builder(value):
                rendered = value(context=self._context, jinja_env=self._task.get_template_env())
            else:
                rendered = self.render(value)
            if rendered is not value:
                setattr(owner, field, rendered)

    @staticmethod
    def _is_field_builder(value: Any) -> bool:
        code = getattr(value, "__code__", None)
        return code is not None and "jinja_env" in code.co_varnames

    def render(self, value: Any) -> Any:
        if id(value) in self._finished:
            return value
        if isinstance(value, str):
            return self._render_text(value)
        if isinstance(value, Resolvable):
            return value.resolve(self._context)
        if isinstance(value, Templated):
            return value._with_text(str(self._render_text(str(value), may_name_file=False)))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(*map(self.render, value))
        for container in (list, tuple, set):
            if isinstance(value, container):
                return container(map(self.render, value))
        if isinstance(value, dict):
            return {key: self.render(item) for key, item in value.items()}
        # An operator may know which fields to render in objects that list none, as KubernetesPodOperator does.
        if self._task._overrides("_render_nested_template_fields"):
            environment = self._environment or self._task.get_template_env()
            self._task._render_nested_template_fields(value, self._context, environment, self._finished)
        else:
            self.render_object(value)
        return value

    def render_object(self, value: object) -> None:
        if fields := _template_fields(value):
            self.render_fields(value, fields)

    def _render_text(self, text: str, *, may_name_file: bool = True) -> Any:
        if self._environment is None and not needs_jinja(text, self._task):
            return text.removesuffix("\n")
        from turnout.sdk.templates import jinja

        environment = self._environment or self._task.get_template_env()
        is_file = may_name_file and text.endswith(tuple(self._task.template_ext))
        return jinja.render(environment, text, self._context, is_file=is_file)
