"""Plugins. A task imports those that have listeners or links for it, and others only for a macro of theirs."""

import functools
import importlib.util
import logging
import pkgutil
import sys
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from turnout import extensions

log = logging.getLogger("airflow.plugins_manager")

# Airflow acts on these parts of a plugin, or once did, and Turnout does not.
UNUSED_PARTS = (
    *("admin_views", "appbuilder_menu_items", "appbuilder_views", "external_views", "flask_blueprints", "menu_links"),
    *("fastapi_apps", "fastapi_root_middlewares", "react_apps", "executors", "ti_deps", "priority_weight_strategies"),
    *("partition_mappers", "windows", "hooks", "operators", "sensors"),
)


class AirflowPlugin:
    """A plugin's macros are `macros.<name>.<function>` in templates.

    A timetable or a deadline's reference works whether or not a plugin lists it, since the DAG file imports it.
    """

    name: str | None = None
    macros: Sequence[Callable[..., Any]] = []
    timetables: Sequence[type] = []
    listeners: Sequence[object] = []
    operator_extra_links: Sequence[Any] = []
    global_operator_extra_links: Sequence[Any] = []
    # A task always collects the lineage of its hooks, for any listener to read.
    hook_lineage_readers: Sequence[type] = []

    @classmethod
    def validate(cls) -> None:
        if not cls.name:
            raise ValueError(f"The plugin {cls.__name__} has no name. Give its class one: name = 'my_plugin'.")

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        """Called once in each process that loads the plugin."""


for _part in UNUSED_PARTS:
    setattr(AirflowPlugin, _part, [])


class PluginSource(NamedTuple):
    """Where plugins come from: a file in the plugins folder, or an entry point."""

    name: str
    classes: Callable[[], list[Any]]
    # This is False for a file that looks like a helper module. Such files are imported last.
    is_likely: bool = True
    provider: str | None = None


class Plugins:
    """The plugins of one folder and of the installed packages, which are imported one at a time as needed."""

    def __init__(self, folder: Path) -> None:
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        self._folder = folder
        self.found: dict[str, AirflowPlugin] = {}
        # By plugin: its file within the folder, or its entry point. Unlike a path, that holds on a worker too.
        self.sources: dict[str, str] = {}
        # Plugins that are ignored because an earlier one has the same name.
        self.displaced: list[type[AirflowPlugin]] = []
        self.failures: dict[PluginSource, BaseException] = {}

    @functools.cached_property
    def pending(self) -> deque[PluginSource]:
        return deque(sorted([*_files(self._folder), *_entry_points()], key=lambda source: not source.is_likely))

    def load_next(self) -> None:
        source = self.pending.popleft()
        # One broken plugin must not stop the others from loading.
        try:
            for plugin in source.classes():
                self._register(plugin, source.name.removeprefix(f"{self._folder}/"))
        except (Exception, SystemExit) as error:
            self.failures[source] = error

    def of_source(self, source: str) -> list[AirflowPlugin]:
        """Imports one of `sources`, and does not look for others."""
        is_file = source.endswith(".py")
        for plugin in _defined_in(self._folder / source, self._folder) if is_file else [pkgutil.resolve_name(source)]:
            self._register(plugin, source)
        return [plugin for name, plugin in self.found.items() if self.sources[name] == source]

    def macros(self, name: str) -> ModuleType:
        """Returns the macros of the named plugin, and imports files only until that plugin is found."""
        while name not in self.found and self.pending:
            self.load_next()
        if name not in self.found:
            # The failures are logged, since Jinja replaces the message of the AttributeError with its own.
            for source, error in self.failures.items():
                log.error("The plugin %s cannot be loaded.", source.name, exc_info=error)
            raise AttributeError(f"There is no macro or plugin {name!r}.")
        module = ModuleType(name)
        vars(module).update({macro.__name__: macro for macro in self.found[name].macros})
        return module

    def _register(self, plugin: Any, source: str) -> None:
        if not (isinstance(plugin, type) and issubclass(plugin, AirflowPlugin)):
            raise TypeError(f"{plugin!r} is not a subclass of AirflowPlugin.")
        plugin.validate()
        if not (first := self.found.get(str(plugin.name))):
            instance = plugin()
            instance.on_load()
            self.found[str(instance.name)], self.sources[str(instance.name)] = instance, source
        elif type(first).__qualname__ != plugin.__qualname__ and plugin not in self.displaced:
            self.displaced.append(plugin)


def current() -> Plugins:
    return _of_folder(extensions.plugins_folder())


_of_folder = functools.cache(Plugins)


def _files(folder: Path) -> list[PluginSource]:
    return [
        PluginSource(str(path), functools.partial(_defined_in, path, folder), _mentions_plugins(path))
        for path in extensions.plugin_files()
    ]


def _mentions_plugins(path: Path) -> bool:
    try:
        return b"Plugin" in path.read_bytes()
    except OSError:
        return True


def entry_point_sources() -> list[str]:
    return [source.name for source in _entry_points()]


def _entry_points() -> list[PluginSource]:
    if not extensions.has_entry_points(extensions.PLUGIN_GROUP):
        return []
    from importlib.metadata import EntryPoint, entry_points

    def source(entry: EntryPoint) -> PluginSource:
        is_provider = entry.dist and entry.dist.entry_points.select(group="apache_airflow_provider")
        return PluginSource(
            entry.value, lambda: [entry.load()], provider=entry.dist.name if entry.dist and is_provider else None
        )

    return list(map(source, entry_points(group=extensions.PLUGIN_GROUP)))


def _defined_in(path: Path, folder: Path) -> list[Any]:
    classes = [value for value in vars(_module(path, folder)).values() if issubclass(type(value), type)]
    plugins = [cls for cls in classes if AirflowPlugin in cls.__mro__[1:]]
    # A class with no name may be the base of the others.
    return [cls for cls in plugins if cls.name or not cls.__subclasses__()]


def _module(path: Path, folder: Path) -> ModuleType:
    """Imports the file by the name that a DAG file would use, so that it runs once, unless that name is taken."""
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
