"""Loading the one DAG that a command is about."""

from turnout.core.errors import UserError
from turnout.core.graph import Graph, choose_graph
from turnout.core.records import DagFile
from turnout.operations.workspace import Workspace
from turnout.processes.dag_process import DagProcess
from turnout.runner.ipc.protocol import Loaded


def begin_loading(workspace: Workspace, file: DagFile) -> DagProcess:
    """Starts importing the file in a DAG process, and returns without waiting for it."""
    return workspace.dag_processes.get(file)


def finish_loading(workspace: Workspace, process: DagProcess, dag_id: str | None) -> Graph:
    return choose_graph(loaded_by(workspace, process, dag_id).graphs, dag_id, process.file.path)


def loaded_by(workspace: Workspace, process: DagProcess, dag_id: str | None) -> Loaded:
    """Waits for the import. It raises if that fails, or if a policy has refused a DAG that may be the one meant."""
    while not process.loaded:
        workspace.loop.wait()
    if process.loaded.error:
        raise UserError(process.loaded.error)
    if process.loaded.refused and dag_id not in {graph.dag_id for graph in process.loaded.graphs}:
        raise UserError(process.loaded.refused)
    return process.loaded
