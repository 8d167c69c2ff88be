"""Loading a DAG file into this process."""

import importlib
import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from turnout import dag_folder, extensions, settings
from turnout.core.records import DagFile
from turnout.core.timetables import Never
from turnout.core.topology import Topology
from turnout.runner import alarm
from turnout.runner.forking.footprint import Footprint
from turnout.runner.ipc.protocol import Loaded
from turnout.sdk.definition import dag_module
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.dag_file import import_dags
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.definition.scope import DefinitionError
from turnout.sdk.extensions import policies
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


def load(file: DagFile, given: DAG | None, announce: Announcer | None = None) -> tuple[Dags, Loaded]:
    """Imports the file, unless dag.test() has `given` a DAG that this process already has in memory."""
    if file.placement and file.placement.error:
        return {}, Loaded(error=f"{file.path}: {file.placement.error}")
    if given and (file.snapshot or os.path.abspath(file.path) != os.path.abspath(given.fileloc)):
        # The test's DAG has triggered one of a source.
        given = None
    dag_module.enter(file)
    footprint, violations = Footprint(file.root), list[DefinitionError]()
    seconds, candidates = settings.number("core", "dagbag_import_timeout"), extensions.local_settings_stamps(file.root)
    try:
        with footprint.files.watching():
            with time_limit(seconds):
                policies.load(file.root, os.path.dirname(file.path))
                own_seconds = policies.import_timeout(file.path)
            if announce and policies.in_force:
                announce(own_seconds)
            with time_limit(own_seconds):
                found = [given, *given.subdags] if given else import_dags(file, violations).values()
        dags = {dag.dag_id: LoadedDag(dag, Topology(freeze(dag))) for dag in found}
    except BaseException as error:
        files_read = footprint.files.stamps(error) + candidates
        failure = tracebacks.import_failure(error, file.path)
        return {}, Loaded(error=failure, files_read=files_read, timed_out=isinstance(error, ImportTimeout))
    graphs = tuple(each.topology.graph for each in dags.values())
    templates = {path for each in dags.values() for path in template_fields.files_named(each.dag)}
    files_read = footprint.files.stamps(None) + candidates + tuple(map(dag_folder.stamp, sorted(templates)))
    refused = tracebacks.violations(violations, file.path)
    return dags, Loaded(graphs, None, files_read, footprint.unforkable(file), refused=refused)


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
