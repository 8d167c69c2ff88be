"""Asking a DAG's own code what a simulation needs to know of it."""

import json
from typing import Any

import msgspec

from turnout import settings
from turnout.control.create_run import checked_conf
from turnout.core.graph import Graph
from turnout.core.previews.preview import Preview
from turnout.core.records import DagFile
from turnout.operations import answers
from turnout.operations.workspace import Workspace
from turnout.runner.ipc.protocol import AskPreview
from turnout.store.versions import Version


def ask(workspace: Workspace, graph: Graph, file: DagFile, conf: dict[str, Any] | None) -> Preview:
    """It refuses a conf that a real run would be refused with."""
    if conf is None and not any(task.triggers or task.senses for task in graph.tasks):
        return Preview()
    text = None if conf is None else json.dumps(checked_conf(Version(0, graph, file), conf))
    work = AskPreview(file=file, dag_id=graph.dag_id, conf=text)
    # Once for the import, and once for the functions.
    seconds = 2 * settings.number("core", "dagbag_import_timeout")
    doing = f"working out what {graph.dag_id} would decide"
    return msgspec.convert(answers.ask(workspace, work, doing, workspace.dag_processes.handle, seconds), Preview)


def of_version(version: Version, conf: dict[str, Any] | None) -> Preview:
    """For a simulation of one stored DAG, with its helper modules as they are now."""
    if conf is None:
        return Preview()
    with Workspace() as workspace:
        return ask(workspace, version.graph, msgspec.structs.replace(version.file, snapshot=None), conf)
