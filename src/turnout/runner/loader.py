"""Loading a DAG file into this process."""

import importlib
import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from turnout import dag_folder, extensions, settings
from turnout.core.records import DagFile
from turnout.core.timetables import Never
from turnout.core.topology import Topology
from turnout.runner import alarm
from turnout.runner.forking.footprint import Footprint
from turnout.runner.ipc.connection import SupervisorConnection
from turnout.runner.ipc.protocol import Importing, Loaded
from turnout.sdk.definition import dag_module
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.dag_file import import_dags
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.definition.scope import DefinitionError
from turnout.sdk.extensions import policies
from turnout.sdk.parsing_context import get_parsing_context
from turnout.sdk.runtime import tracebacks
from turnout.sdk.templates import template_fields


class LoadedDag(NamedTuple):
    dag: DAG
    topology: Topology


Dags = dict[str, LoadedDag]


class ImportTimeout(BaseException):
    """It is a BaseException, so that a retry loop in the DAG file does not swallow it."""


# Tells the supervisor how many seconds the next step of an import may take, if that differs from the setting.
Announcer = Callable[[float], object]


def load(
    file: DagFile, given: DAG | None, announcer: Announcer | None = None, footprint: Footprint | None = None
) -> tuple[Dags, Loaded]:
    """Imports the file, unless dag.test() has `given` a DAG that this process already has in memory."""
    if file.placement and file.placement.error:
        return {}, Loaded(error=f"{file.path}: {file.placement.error}")
    if given and (file.snapshot or os.path.abspath(file.path) != os.path.abspath(given.fileloc)):
        # The test's DAG has triggered one of a source.
        given = None
    dag_module.enter(file)
    violations, watching = list[DefinitionError](), footprint.calls.watching if footprint else nullcontext
    try:
        with time_limit(settings.number("core", "dagbag_import_timeout")), watching():
            policies.load(file.root, os.path.dirname(file.path))
            seconds = policies.import_timeout(file.path)
        if announcer and policies.in_force:
            announcer(seconds)
        with time_limit(seconds), watching():
            found = [given, *given.subdags] if given else import_dags(file, violations).values()
        wanted = get_parsing_context().dag_id
        dags = {dag.dag_id: LoadedDag(dag, Topology(freeze(dag))) for dag in found if wanted in (None, dag.dag_id)}
    except BaseException as error:
        failure, is_late = tracebacks.import_failure(error, file.path), isinstance(error, ImportTimeout)
        return {}, Loaded(
            error=failure, files_read=footprint.files.stamps(error) if footprint else (), timed_out=is_late
        )
    graphs = tuple(each.topology.graph for each in dags.values())
    return dags, Loaded(graphs, refused=tracebacks.violations(violations, file.path))


def load_to_share(file: DagFile, given: DAG | None, connection: SupervisorConnection) -> tuple[Dags, Loaded]:
    """Also finds out what the import depends on, and whether tries can be forked from it."""
    # First, so that its lock is not taken for something that the import has left open.
    dag_module.enter(file)
    footprint, candidates = Footprint(file.root), extensions.local_settings_stamps(file.root)
    with footprint.watching(connection.request):
        dags, loaded = load(file, given, partial(announce, connection), footprint)
    if loaded.error:
        return dags, replace(loaded, files_read=loaded.files_read + candidates)
    templates = {path for each in dags.values() for path in template_fields.files_named(each.dag)}
    stamps = footprint.files.stamps(None, footprint.calls.files_run())
    files_read = stamps + candidates + tuple(map(dag_folder.stamp, sorted(templates)))
    return dags, replace(loaded, files_read=files_read, unforkable=footprint.why_run_again(files_read))


def announce(connection: SupervisorConnection, seconds: float) -> None:
    connection.send(Importing(seconds))


def time_limit(seconds: float) -> AbstractContextManager[None]:
    timeout = ImportTimeout(
        f"The file was still being imported after {seconds:g} s. "
        "Move slow work into a task, or raise [core] dagbag_import_timeout."
    )
    return alarm.raising_after(seconds, timeout, allows_for_load=True) if seconds > 0 else nullcontext()


def warm(dags: Collection[LoadedDag]) -> None:
    """Imports into the DAG process the libraries that each of its tasks would otherwise import again."""
    tasks = [task for each in dags for task in each.dag.tasks if not each.topology.tasks[task.task_id].noop]
    renders = any(
        isinstance(value, str) and template_fields.needs_jinja(value, task)
        for task in tasks
        for value in template_fields.contents(task._templated_values())
    )
    if renders:
        importlib.import_module("turnout.sdk.templates.jinja")
    if any(task._uses_dates() for task in tasks):
        importlib.import_module("pendulum")
        if any(each.topology.graph.schedule != Never() for each in dags):
            importlib.import_module("croniter")
