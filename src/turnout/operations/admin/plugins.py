"""Listing the plugins, with their import errors and the parts of them that Turnout does not use."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from turnout import extensions
from turnout.analysis.checks.finding import Code
from turnout.core.errors import listing
from turnout.core.facts import PluginFacts
from turnout.operations.workspace import Workspace

CODE = Code.UNUSED_PLUGIN_PART
# Airflow 2 or 3 lists these parts of every plugin, even if they are empty.
_LISTED_PARTS = (
    *("admin_views", "appbuilder_menu_items", "appbuilder_views", "executors", "external_views", "fastapi_apps"),
    *("fastapi_root_middlewares", "flask_blueprints", "global_operator_extra_links", "hooks", "listeners"),
    *("menu_links", "operator_extra_links", "priority_weight_strategies", "react_apps", "ti_deps"),
)


class PluginNote(NamedTuple):
    plugin: str
    file: str
    line: int
    message: str


class PluginSurvey(NamedTuple):
    plugins: tuple[PluginFacts, ...]
    # The keys are files or entry points.
    errors: dict[str, str]

    def described(self) -> list[dict[str, Any]]:
        """Each plugin, with the names in each of its parts. `unused` lists the parts that are not acted on."""
        parts = sorted({*_LISTED_PARTS, *(part for each in self.plugins for part in each.contents)})
        return [
            {
                "name": each.name,
                "source": each.where and each.where.file,
                "macros": list(each.macros),
                "timetables": list(each.timetables),
                "unused": [each.idle_because] if each.idle_because else list(each.unused),
                **{part: list(each.contents.get(part, ())) for part in parts},
            }
            for each in self.plugins
        ]

    @property
    def notes(self) -> list[PluginNote]:
        default_place = str(extensions.plugins_folder()), 1
        return [
            PluginNote(each.name, *((each.where.file, each.where.line) if each.where else default_place), message)
            for each in self.plugins
            for message in _unused_parts(each)
        ]


def survey(workspace: Workspace) -> PluginSurvey:
    if not extensions.has_plugins() and all(each.size < 0 for each in extensions.local_settings_stamps()):
        return PluginSurvey((), {})
    loaded, folder = workspace.survey_plugins(), str(extensions.plugins_folder())
    return PluginSurvey(loaded.plugins, {folder: loaded.error} if loaded.error else loaded.plugin_errors)


def _unused_parts(plugin: PluginFacts) -> Iterator[str]:
    if plugin.idle_because:
        yield f"The plugin of {plugin.name} is not used, since {plugin.idle_because.rstrip('.')}."
    if plugin.unused:
        yield f"{plugin.name} has {listing(plugin.unused, most=20)}, which Turnout does not act on."
    if plugin.unused_hooks:
        yield f"{plugin.name} has a listener with {listing(plugin.unused_hooks, most=20)}, which Turnout never calls."
    if plugin.has_on_load and not plugin.is_loaded_by_tasks:
        yield f"{plugin.name} has on_load, which a task calls only if it uses the macros of a plugin."
