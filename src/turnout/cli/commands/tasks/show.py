"""`turnout tasks list` and `state`."""

from collections.abc import Iterator
from pathlib import Path

import click

from turnout.cli import options
from turnout.cli.render import output
from turnout.core.graph import Graph
from turnout.operations.dags import lookup, stored
from turnout.operations.workspace import Workspace


@click.command("list")
@click.argument("dag_id")
@click.option("-t", "--tree", is_flag=True, help="Indent each task under its upstream tasks.")
@options.bundle
@options.source
def list_tasks(dag_id: str, tree: bool, path: Path | None) -> None:
    """List the ids of a DAG's tasks."""
    with Workspace() as workspace:
        graph, _, error = lookup.find_definition(workspace, dag_id, path)
    output.note_old_version(error)
    for line in _tree(graph) if tree else sorted(task.task_id for task in graph.tasks):
        click.echo(line)


def _tree(graph: Graph) -> Iterator[str]:
    """A task's downstream tasks are shown only once, since a graph can have exponentially many paths."""
    operators = {task.task_id: task.operator for task in graph.tasks}
    below: dict[str | None, list[str]] = {}
    for task in graph.tasks:
        for parent in task.upstream or (None,):
            below.setdefault(parent, []).append(task.task_id)
    stack = [(0, root) for root in sorted(below.pop(None, []), reverse=True)]
    while stack:
        depth, task_id = stack.pop()
        yield f"{'    ' * depth}<Task({operators[task_id]}): {task_id}>"
        stack += [(depth + 1, child) for child in sorted(below.pop(task_id, []), reverse=True)]


@click.command()
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("run_name", metavar="RUN")
@options.map_index
@options.bundle
@options.accepted("-S", "--subdir")
def state(dag_id: str, task_id: str, run_name: str, map_index: int) -> None:
    """Print a task's state in a run, or None if nothing has happened to it yet."""
    with Workspace() as workspace:
        run = lookup.find_run(workspace, dag_id, run_name)
        task = stored.task(workspace.db, run, task_id, map_index, "--map-index")
    click.echo(str(task.state.public))
