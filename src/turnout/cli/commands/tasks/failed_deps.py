"""`turnout tasks failed-deps`."""

import click

from turnout.cli import options
from turnout.core.states import UNMAPPED, TaskState
from turnout.operations.dags import lookup
from turnout.operations.runs import explain
from turnout.operations.workspace import Workspace
from turnout.store import runs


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
        run = lookup.find_run(workspace, dag_id, run_name)
        index = None if map_index == UNMAPPED else map_index
        explanation = explain.explain(workspace.db, run, task_id, index)
        named = [each for each in runs.tasks_of(workspace.db, run) if each.task_id == task_id]
    are_met = all(
        each.started_at or each.state is TaskState.SUCCESS for each in named if index in (None, each.map_index)
    )
    # Scripts look for Airflow's first line.
    click.echo("Task instance dependencies are all met." if are_met else "Task instance dependencies not met:")
    click.echo(explanation)


COMMANDS = [failed_deps]
