"""The deployment's plugins: those that do not import, and what goes unused in the rest."""

from collections.abc import Iterator
from typing import NamedTuple

from turnout import extensions
from turnout.analysis.checks.finding import Code
from turnout.core.errors import listing
from turnout.core.facts import PluginFacts
from turnout.operations.workspace import Workspace
from turnout.parsing.parser import DagParser

CODE = Code.UNUSED_PLUGIN_PART


class Note(NamedTuple):
    plugin: str
    file: str
    line: int
    message: str


class Survey(NamedTuple):
    plugins: tuple[PluginFacts, ...]
    # By file or entry point.
    errors: dict[str, str]

    @property
    def notes(self) -> list[Note]:
        nowhere = str(extensions.plugins_folder()), 1
        return [
            Note(each.name, *((each.where.file, each.where.line) if each.where else nowhere), message)
            for each in self.plugins
            for message in _shortfalls(each)
        ]


def survey(workspace: Workspace) -> Survey:
    if not extensions.has_plugins() and all(each.size < 0 for each in extensions.local_settings_stamps()):
        return Survey((), {})
    reader = DagParser(workspace.dag_processes)
    reader.add_plugins()
    [reading] = workspace.drain(reader)
    loaded = reading.loaded
    return Survey(loaded.plugins, {reading.file.path: loaded.error} if loaded.error else loaded.plugin_errors)


def _shortfalls(plugin: PluginFacts) -> Iterator[str]:
    if plugin.idle_because:
        yield f"The plugin of {plugin.name} is not used, since {plugin.idle_because.rstrip('.')}."
    if plugin.unused:
        yield f"{plugin.name} has {listing(plugin.unused, most=20)}, which Turnout does not act on."
    if plugin.has_on_load:
        yield f"{plugin.name} has on_load, which a task calls only if it uses the macros of a plugin."
