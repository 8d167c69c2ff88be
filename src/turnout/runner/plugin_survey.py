"""Imports every plugin, to find those that fail and the parts of the others that Turnout does not use."""

import contextlib
import inspect
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator

from turnout import dag_folder, extensions, settings
from turnout.core.errors import UserError
from turnout.core.facts import PluginFacts
from turnout.core.graph import Location
from turnout.core.records import DagFile
from turnout.core.task_links import EVERY_OPERATOR
from turnout.runner import loader
from turnout.runner.forking.file_uses import FileUses
from turnout.runner.ipc.protocol import Loaded
from turnout.sdk.extensions import listeners, plugins, policies
from turnout.sdk.runtime import tracebacks

# Only Airflow's web server and database use these names of airflow_local_settings.
_UNUSED_SETTINGS = ("DASHBOARD_UIALERTS", "STATE_COLORS", "create_metadata_engine", "create_async_metadata_engine")
_OF_AIRFLOWS_WEB_SERVER = (
    "flask",
    "flask_admin",
    "flask_appbuilder",
    "flask_babel",
    "flask_login",
    "flask_wtf",
    "wtforms",
)


def survey(file: DagFile, announce: loader.Announcer) -> Loaded:
    extensions.extend_path(file.root)
    seconds = settings.number("core", "dagbag_import_timeout")
    # site-packages is included, so that installing a package with a plugin counts as a change.
    stamps = {dag_folder.stamp(str(path)) for path in [*extensions.plugin_files(), sysconfig.get_path("purelib")]}
    uses = FileUses(file.root)
    facts = list(_of_local_settings(file.root))
    found = plugins.current()
    while found.pending:
        source = found.pending[0]
        announce(seconds)
        try:
            with uses.watching(), loader.time_limit(seconds):
                found.load_next()
        except loader.ImportTimeout as error:
            found.failures[source] = error
    errors = {}
    for refused in dag_folder.refused_ignore_files(extensions.plugins_folder()):
        stamps.add(dag_folder.stamp(str(refused)))
        try:
            dag_folder.read(refused)
        except UserError as error:
            errors[str(refused)] = str(error)
    stamps.update(*map(uses.stamps, [None, *found.failures.values()]))
    for source, failure in found.failures.items():
        if source.provider:
            # A provider's plugin is meant for Airflow's servers, and the user cannot fix it, so it is no error.
            reason = f"{type(failure).__name__}: {tracebacks.message(failure)}"
            facts.append(
                PluginFacts(
                    source.provider, None, source=source.name, idle_because=f"it does not import here: {reason}"
                )
            )
        elif source.is_likely or not _is_repeat(source, failure, found):
            errors[source.name] = tracebacks.import_failure(failure, source.name) + _advice(source, failure)
    facts += [_of_plugin(plugin, found.sources[name]) for name, plugin in found.found.items()]
    facts += [PluginFacts(str(cls.name), _place(cls), idle_because="another has its name") for cls in found.displaced]
    return Loaded(files_read=tuple(stamps), plugins=tuple(facts), plugin_errors=errors)


def _of_local_settings(dags_folder: str) -> Iterator[PluginFacts]:
    # If the module is broken, every DAG file already has that as its import error.
    with contextlib.suppress(Exception):
        offered = policies.local_settings(dags_folder)
        if unused := tuple(name for name in _UNUSED_SETTINGS if name in offered):
            where = Location(str(sys.modules[extensions.LOCAL_SETTINGS].__file__), 1)
            yield PluginFacts(extensions.LOCAL_SETTINGS, where, unused=unused)


def _of_plugin(plugin: plugins.AirflowPlugin, source: str) -> PluginFacts:
    hooks = listeners.hooks_of(plugin)
    unused = [part for part in plugins.UNUSED_PARTS if getattr(plugin, part)]
    listed = "listeners", "operator_extra_links", "global_operator_extra_links"
    return PluginFacts(
        str(plugin.name),
        _place(type(plugin)),
        macros=_names(plugin.macros),
        timetables=_names(plugin.timetables),
        unused=tuple(unused),
        contents={part: _names(getattr(plugin, part)) for part in (*unused, *listed)},
        source=source,
        hooks=tuple(sorted({hook.name for hook in hooks if hook.is_called})),
        unused_hooks=tuple(sorted({hook.name for hook in hooks if not hook.is_called})),
        linked_operators=_linked_operators(plugin),
        has_on_load=inspect.getattr_static(plugin, "on_load") is not vars(plugins.AirflowPlugin)["on_load"],
    )


def _linked_operators(plugin: plugins.AirflowPlugin) -> tuple[str, ...]:
    names = {EVERY_OPERATOR} if plugin.global_operator_extra_links else set()
    # A part of the wrong type must not fail the survey of the other plugins.
    with contextlib.suppress(Exception):
        names.update(kind.__name__ for link in plugin.operator_extra_links for kind in link.operators)
    return tuple(sorted(names))


def _names(part: object) -> tuple[str, ...]:
    """A part holds functions, classes or modules, their instances, or dicts that describe a page."""

    def name(item: object) -> str:
        given = item.get("name") if isinstance(item, dict) else getattr(item, "__name__", None)
        return str(given or type(item).__name__)

    return tuple(map(name, part if isinstance(part, list | tuple | set) else [part]))


def _place(plugin: type) -> Location | None:
    try:
        return Location(inspect.getfile(plugin), inspect.getsourcelines(plugin)[1])
    except (OSError, TypeError):
        return None


def _is_repeat(source: plugins.PluginSource, error: BaseException, found: plugins.Plugins) -> bool:
    """Whether the plugin fails only because it imports another plugin file that has the same error."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    files += [error.filename or ""] if isinstance(error, SyntaxError) else []
    failing = {each.name for each in found.failures}
    last = next((file for file in reversed(files) if file in failing), source.name)
    return last != source.name and any(
        each.name == last and repr(other) == repr(error) for each, other in found.failures.items()
    )


def _advice(source: plugins.PluginSource, error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in _OF_AIRFLOWS_WEB_SERVER:
        return (
            f"\nAirflow brought {error.name} for its web server. Turnout shows no plugin's pages, so remove them, or "
            f"keep the plugin's other parts with: pip install {error.name.replace('_', '-')}"
        )
    if os.path.isabs(source.name) and not source.is_likely:
        return "\nAs in Airflow, every file in the plugins folder is imported. To leave one out, use .airflowignore."
    return ""
