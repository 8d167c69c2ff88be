"""The sandboxed Jinja environment that templates are rendered in."""

import contextlib
from collections import ChainMap
from collections.abc import Callable, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any, cast

import jinja2
import jinja2.nativetypes
import jinja2.sandbox

from turnout.sdk.definition import pinned_code

if TYPE_CHECKING:
    from turnout.sdk.definition.dag import DAG


class _Sandbox(jinja2.sandbox.SandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # As in Airflow, `_private` names may be read; Python's own internals may not.
        return not jinja2.sandbox.is_internal_attribute(obj, attr)


class _NativeSandbox(_Sandbox, jinja2.nativetypes.NativeEnvironment):
    pass


class _Loader(jinja2.FileSystemLoader):
    """It prefers the run's snapshot. A template that this lacks, or that tasks write, is read from its folder."""

    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        if pinned_code.placement:
            folders = [pinned_code.in_snapshot(folder) or folder for folder in self.searchpath]
            with contextlib.suppress(jinja2.TemplateNotFound):
                found = jinja2.FileSystemLoader(folders, self.encoding).get_source(environment, template)
                if not pinned_code.is_written_by_tasks(found[1]):
                    return found
        return super().get_source(environment, template)


def _formatted(pattern: str) -> Callable[[date | None], str | None]:
    return lambda value: None if value is None else value.strftime(pattern)


FILTERS = {
    "ds": _formatted("%Y-%m-%d"),
    "ds_nodash": _formatted("%Y%m%d"),
    "ts": lambda value: None if value is None else value.isoformat(),
    "ts_nodash": _formatted("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": _formatted("%Y%m%dT%H%M%S%z"),
}


def environment(dag: "DAG | None", *, native: bool) -> jinja2.Environment:
    options: dict[str, Any] = {"undefined": jinja2.StrictUndefined, "extensions": ["jinja2.ext.do"], "cache_size": 0}
    if dag:
        options["loader"] = _Loader([dag.folder, *(dag.template_searchpath or ())], "utf-8-sig")
        options["undefined"] = dag.template_undefined or jinja2.StrictUndefined
        options |= dag.jinja_environment_kwargs or {}
    built = (_NativeSandbox if native else _Sandbox)(**options)
    built.filters.update(FILTERS)
    if dag:
        built.globals.update(dag.user_defined_macros or {})
        built.filters.update(dag.user_defined_filters or {})
    return built


def render(environment: jinja2.Environment, text: str, context: Mapping[str, Any], *, is_file: bool = False) -> Any:
    template = _from_file(environment, text) if is_file else environment.from_string(text)
    # Template.render() would copy the context, and so compute every value in it.
    variables = cast("dict[str, Any]", ChainMap(cast("dict[str, Any]", context), template.globals))
    try:
        rendered = environment.concat(template.root_render_func(template.new_context(variables, shared=True)))
    except Exception:
        environment.handle_exception()
    if isinstance(rendered, jinja2.StrictUndefined):
        # A native template returns an undefined value without raising.
        rendered._fail_with_undefined_error()
    return rendered


def _from_file(environment: jinja2.Environment, name: str) -> jinja2.Template:
    try:
        return environment.get_template(name)
    except jinja2.TemplateNotFound as error:
        hint = "If it is not meant as the name of a template file, put a space after it."
        raise jinja2.TemplateNotFound(name, f"{error.message}. {hint}") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"The template file {name} is not UTF-8 text ({error}). Save it as UTF-8.") from None


# Jinja compiles its lexer on first use. Doing that at import, in the DAG process, saves every task the work.
environment(None, native=False).from_string("{{ warm }}")
