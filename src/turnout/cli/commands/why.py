"""`turnout why`."""

import json

import click

from turnout.core.errors import UserError
from turnout.operations.dags import health, lookup
from turnout.operations.dependencies import asset_waits
from turnout.operations.runs import explain, lateness
from turnout.operations.workspace import Workspace
from turnout.store import dags


@click.command()
@click.argument("dag_id")
@click.argument("task_id", required=False)
@click.option("-r", "--run", "run_name", metavar="RUN", help="A run id or a logical date. By default, the latest run.")
@click.option("--map-index", type=int, help="One index of a mapped task. By default, all.")
@click.option("--late", is_flag=True, help="Show the critical path, and how long each step waited and worked.")
@click.option("--json", "as_json", is_flag=True, help="Print the causes as a tree, or the steps, in JSON.")
def why(
    dag_id: str, task_id: str | None, run_name: str | None, map_index: int | None, late: bool, as_json: bool
) -> None:
    """Say why a task, or a whole run, is in its state, down to the root cause."""
    if map_index is not None and task_id is None:
        raise click.UsageError("--map-index needs a task.")
    with Workspace() as workspace:
        try:
            run = lookup.find_run(workspace, dag_id, run_name)
        except UserError as error:
            # They may be why there is no such run.
            problems = [f"Problem: {each.message}" for each in health.find_problems(workspace.db, dag_id)]
            wait = asset_waits.of_dag(workspace.db, dags.get(workspace.db, dag_id))
            raise UserError("\n".join([str(error), *[str(wait)] * bool(wait), *problems])) from None
        explanation = (lateness.report if late else explain.explain)(workspace.db, run, task_id, map_index)
    names = {"dag_id": dag_id, "run_id": run.run_id, "task_id": task_id}
    click.echo(json.dumps(names | explanation.as_data()) if as_json else str(explanation))
