"""Loading the one DAG that a command is about."""

from collections.abc import Sequence
from pathlib import Path

from turnout import dag_folder
from turnout.core.errors import UserError, did_you_mean, listing
from turnout.core.graph import Graph
from turnout.core.records import DagFile
from turnout.operations.workspace import Workspace
from turnout.processes.dag_processes import DagProcess


def read_file(path: Path) -> DagFile:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name one DAG file in it.")
    if not dag_folder.exists(path):
        siblings = (str(sibling) for sibling in path.parent.glob("*.py"))
        raise UserError(f"There is no file {path}.{did_you_mean(str(path), siblings, closeness=0.8)}")
    return dag_folder.read(path)


def begin_loading(workspace: Workspace, file: DagFile) -> DagProcess:
    """Starts importing the file in a DAG process, and returns without waiting for it."""
    return workspace.dag_processes.get(file)


def finish_loading(workspace: Workspace, process: DagProcess, dag_id: str | None) -> Graph:
    while not process.loaded:
        workspace.loop.wait()
    if process.loaded.error:
        raise UserError(process.loaded.error)
    if process.loaded.refused and dag_id not in {graph.dag_id for graph in process.loaded.graphs}:
        raise UserError(process.loaded.refused)
    return choose(process.loaded.graphs, dag_id, process.file.path)


def choose(graphs: Sequence[Graph], dag_id: str | None, path: str, option: str = "--dag") -> Graph:
    by_id = {graph.dag_id: graph for graph in graphs}
    ids = listing(sorted(by_id), most=10)
    if not graphs:
        raise UserError(
            f"{path} defines no DAG. Make one in a `with DAG(...):` block, or by calling a function marked @dag."
        )
    graphs = [graph for graph in graphs if not graph.parent]
    if dag_id is None and len(graphs) > 1:
        raise UserError(f"{path} defines {len(graphs)} DAGs: {ids}. Choose one with {option}.")
    if dag_id is not None and dag_id not in by_id:
        raise UserError(f"{path} has no DAG {dag_id!r}.{did_you_mean(dag_id, by_id) or f' It defines {ids}.'}")
    return by_id[dag_id] if dag_id else graphs[0]
