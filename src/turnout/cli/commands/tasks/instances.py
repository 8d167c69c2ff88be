"""`turnout tasks states-for-dag-run`, `logs` and `failed-deps`."""

import shutil
import sys

import click

from turnout.analysis.wording import brief
from turnout.cli import options
from turnout.cli.render import output
from turnout.core.errors import UserError
from turnout.core.states import UNMAPPED, TaskState
from turnout.operations.dags import lookup, stored
from turnout.operations.logs import task_logs
from turnout.operations.runs import explain
from turnout.operations.workspace import Workspace
from turnout.store import runs
from turnout.store.task_data import rendered


@click.command("states-for-dag-run")
@click.argument("dag_id")
@click.argument("run_name", metavar="RUN")
@options.output
def states_for_dag_run(dag_id: str, run_name: str, form: str) -> None:
    """List the state of every task in a run."""
    with Workspace() as workspace:
        run = lookup.find_run(workspace, dag_id, run_name)
        instances, names = runs.tasks_of(workspace.db, run), rendered.names(workspace.db, run.id)
    any_mapped = any(task.map_index != UNMAPPED for task in instances)
    rows = [
        {
            "dag_id": dag_id,
            "logical_date": output.when(run.logical_date),
            "task_id": task.task_id,
            "state": task.state.public or "",
            "start_date": output.when(task.started_at),
            "end_date": output.when(task.ended_at),
        }
        | ({"map_index": "" if task.map_index == UNMAPPED else task.map_index} if any_mapped else {})
        | ({"rendered_map_index": names.get(task.key, "")} if names else {})
        for task in instances
    ]
    output.show(output.in_dialect(rows), form)


@click.command()
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("run_name", metavar="[RUN]", required=False)
@click.option("-t", "--try-number", "--try", type=click.IntRange(min=1), help="By default, the last.")
@options.map_index
def logs(dag_id: str, task_id: str, run_name: str | None, try_number: int | None, map_index: int) -> None:
    """Print a task's log, by default from the latest run."""
    with Workspace() as workspace:
        run = lookup.find_run(workspace, dag_id, run_name)
        task = stored.task(workspace.db, run, task_id, map_index, "--map-index")
    if not task.launch:
        why = f"its state is {task.state}, because {brief(task.reason)}" if task.reason else "it has not started"
        return output.note(f"{task.key} has no log in {run.run_id}: {why}.")
    if (try_number := try_number or task.try_number) > task.try_number:
        raise UserError(f"{task.key} has no try {try_number} in {run.run_id}. Its last is {task.try_number}.")
    with task_logs.open_log(run, task.key, try_number) as log:
        return shutil.copyfileobj(log, sys.stdout.buffer)


@click.command("failed-deps")
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("run_name", metavar="[RUN]", required=False)
@options.map_index
@options.subdir
@options.bundle
def failed_deps(dag_id: str, task_id: str, run_name: str | None, map_index: int) -> None:
    """Say what keeps or kept a task from running, as `turnout why` does."""
    with Workspace() as workspace:
        run = lookup.find_run(workspace, dag_id, run_name)
        index = None if map_index == UNMAPPED else map_index
        explanation = explain.explain(workspace.db, run, task_id, index)
        tasks = [each for each in runs.tasks_of(workspace.db, run) if each.task_id == task_id]
    met = all(each.started_at or each.state is TaskState.SUCCESS for each in tasks if index in (None, each.map_index))
    # Scripts look for Airflow's first line.
    click.echo("Task instance dependencies are all met." if met else "Task instance dependencies not met:")
    click.echo(explanation)
