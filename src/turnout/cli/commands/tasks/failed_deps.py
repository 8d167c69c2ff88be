"""`turnout tasks failed-deps`."""

import click

from turnout.cli import options
from turnout.core.states import UNMAPPED
from turnout.operations import catalog, explaining
from turnout.operations.workspace import Workspace


@click.command("failed-deps")
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("run_name", metavar="[RUN]", required=False)
@options.map_index
@options.subdir
@options.bundle
@options.verbose
def failed_deps(dag_id: str, task_id: str, run_name: str | None, map_index: int) -> None:
    """Say what keeps or kept a task from running, as `turnout why` does."""
    with Workspace() as workspace:
        run = catalog.find_run(workspace, dag_id, run_name)
        click.echo(explaining.explain(workspace.db, run, task_id, None if map_index == UNMAPPED else map_index))


COMMANDS = [failed_deps]
