"""Plugins. They are imported only when a template asks for a macro that is not built in."""

import functools
import importlib.util
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from turnout import dag_folder, settings

log = logging.getLogger("airflow.plugins_manager")


class AirflowPlugin:
    """Its macros are `macros.<name>.<function>` in templates.

    A timetable works whether or not a plugin lists it, since the DAG file imports it.
    """

    name: str | None = None
    macros: Sequence[Callable[..., Any]] = ()
    timetables: Sequence[type] = ()

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        """Called once in each process that loads the plugin."""


def listener(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`hookimpl` only marks a function. `check` names the listeners of each plugin as unused."""
    return function or listener


class Plugins(NamedTuple):
    macros: dict[str, SimpleNamespace]
    # What went wrong, by file or entry point.
    failures: dict[str, str]


def loaded() -> Plugins:
    return _load(settings.path("core", "plugins_folder"))


@functools.cache
def _load(folder: Path) -> Plugins:
    plugins = Plugins({}, {})
    for source, find in _sources(folder):
        # One broken plugin must not take the others with it.
        try:
            for plugin in find():
                _register(plugin, plugins)
        except Exception as error:
            log.exception("The plugin %s cannot be loaded.", source)
            plugins.failures[source] = f"{type(error).__name__}: {error}"
    return plugins


def _sources(folder: Path) -> Iterator[tuple[str, Callable[[], list[Any]]]]:
    from importlib.metadata import entry_points

    if folder.is_dir():
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        for path in dag_folder.find(folder, safe_mode=False):
            yield str(path), functools.partial(_defined_in, path, folder)
    for entry in entry_points(group="airflow.plugins"):
        yield entry.value, lambda entry=entry: [entry.load()]  # type: ignore[misc]


def _defined_in(path: Path, folder: Path) -> list[Any]:
    classes = [value for value in vars(_module(path, folder)).values() if isinstance(value, type)]
    return [cls for cls in classes if issubclass(cls, AirflowPlugin) and cls is not AirflowPlugin]


def _module(path: Path, folder: Path) -> ModuleType:
    """Under the name that a DAG file would import it by, so that it runs once; unless another module has that name."""
    parts = path.relative_to(folder).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    top = importlib.util.find_spec(parts[0]) if all(map(str.isidentifier, parts)) else None
    places = [top.origin, *(top.submodule_search_locations or ())] if top else []
    if any(place and Path(place).is_relative_to(folder) for place in places):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"plugin_file_{'_'.join(parts)}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _register(plugin: type[AirflowPlugin], plugins: Plugins) -> None:
    if not plugin.name:
        raise ValueError(f"The plugin {plugin.__name__} has no name. Give its class one: name = 'my_plugin'.")
    if plugin.name not in plugins.macros:
        plugin().on_load()
        plugins.macros[plugin.name] = SimpleNamespace(**{macro.__name__: macro for macro in plugin.macros})
