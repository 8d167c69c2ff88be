"""Listing the plugins, with their import errors and the parts of them that Turnout does not use."""

from collections.abc import Iterator
from typing import NamedTuple

from turnout import extensions
from turnout.analysis.checks.finding import Code
from turnout.core.errors import listing
from turnout.core.facts import PluginFacts
from turnout.operations.workspace import Workspace
from turnout.parsing.parser import DagParser

CODE = Code.UNUSED_PLUGIN_PART


class PluginNote(NamedTuple):
    plugin: str
    file: str
    line: int
    message: str


class PluginSurvey(NamedTuple):
    plugins: tuple[PluginFacts, ...]
    # The keys are files or entry points.
    errors: dict[str, str]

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
    parser = DagParser(workspace.dag_processes)
    parser.add_plugins()
    [result] = workspace.drain(parser)
    loaded = result.loaded
    return PluginSurvey(loaded.plugins, {result.file.path: loaded.error} if loaded.error else loaded.plugin_errors)


def _unused_parts(plugin: PluginFacts) -> Iterator[str]:
    if plugin.idle_because:
        yield f"The plugin of {plugin.name} is not used, since {plugin.idle_because.rstrip('.')}."
    if plugin.unused:
        yield f"{plugin.name} has {listing(plugin.unused, most=20)}, which Turnout does not act on."
    if plugin.has_on_load:
        yield f"{plugin.name} has on_load, which a task calls only if it uses the macros of a plugin."
