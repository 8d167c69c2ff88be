"""`turnout why`."""

import json

import click

from turnout.operations.dags import lookup
from turnout.operations.runs.why import Question, answer
from turnout.operations.workspace import Workspace


@click.command()
@click.argument("dag_id")
@click.argument("task_id", required=False)
@click.option("-r", "--run", "run_name", metavar="RUN", help="A run id or a logical date. By default, the latest run.")
@click.option("--next", "upcoming", is_flag=True, help="Say why the next run has not been made.")
@click.option("--map-index", type=int, help="One index of a mapped task. By default, all.")
@click.option("--late", is_flag=True, help="Show the critical path, and how long each step waited and worked.")
@click.option("--json", "as_json", is_flag=True, help="Print the causes as a tree, or the steps, in JSON.")
def why(
    dag_id: str,
    task_id: str | None,
    run_name: str | None,
    upcoming: bool,
    map_index: int | None,
    late: bool,
    as_json: bool,
) -> None:
    """Say why a task, a task group or a whole run is in its state, or why there is no run, down to the root cause."""
    if map_index is not None and task_id is None:
        raise click.UsageError("--map-index needs a task.")
    with Workspace() as workspace:
        lookup.require_known(workspace, dag_id)
        given = answer(workspace.db, Question(dag_id, task_id, run_name, map_index, upcoming, late))
    click.echo(json.dumps(given.as_data()) if as_json else str(given.found))
