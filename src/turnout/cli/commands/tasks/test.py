"""`turnout tasks test` and `render`."""

import json
from pathlib import Path
from typing import Any

import click

from turnout.cli import options
from turnout.cli.render import output
from turnout.core.states import TaskKey
from turnout.operations.task_test import run, templates
from turnout.operations.task_test.prepare import prepare
from turnout.operations.workspace import Workspace

_RULE = f"# {'-' * 58}"


def _environment(context: click.Context, option: click.Parameter, given: dict[str, Any] | None) -> dict[str, str]:
    variables = {name: each if isinstance(each, str) else json.dumps(each) for name, each in (given or {}).items()}
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise click.BadParameter(f"{name!r}, with the value {value!r}, cannot be an environment variable.")
    return variables


@click.command()
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("run_name", metavar="[RUN]", required=False)
@click.option("-t", "--task-params", type=options.CONF, help="A JSON object, to override the task's params.")
@click.option("--env-vars", type=options.CONF, callback=_environment, help="A JSON object of environment variables.")
@click.option("-m", "--post-mortem", is_flag=True, help="If the task fails, open pdb where it did.")
@click.option("-n", "--dry-run", is_flag=True, help="Only render the task.")
@options.map_index
@options.bundle
@options.source
def test(
    dag_id: str,
    task_id: str,
    run_name: str | None,
    task_params: dict[str, Any] | None,
    env_vars: dict[str, str],
    post_mortem: bool,
    dry_run: bool,
    map_index: int,
    path: Path | None,
) -> None:
    """Run one task once, whatever its upstream tasks did, and store nothing. Exits with 1 if it fails.

    If RUN names a run, the task sees that run's conf and XComs. Any other date will do too, and the default is now.
    """
    key = TaskKey(task_id, map_index)
    with Workspace() as workspace:
        task_test = prepare(workspace, dag_id, key, run_name, path, params=task_params, environment=env_vars)
    if dry_run:
        _show(templates.rendered_fields(task_test))
    else:
        run.become(task_test, post_mortem=post_mortem)


@click.command()
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("run_name", metavar="[RUN]", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.map_index
@options.bundle
@options.source
def render(dag_id: str, task_id: str, run_name: str | None, as_json: bool, map_index: int, path: Path | None) -> None:
    """Print a task's template fields, filled in for a run or a date."""
    with Workspace() as workspace:
        task_test = prepare(workspace, dag_id, TaskKey(task_id, map_index), run_name, path)
    fields = templates.rendered_fields(task_test)
    if as_json:
        click.echo(json.dumps(fields))
    else:
        _show(fields)


def _show(fields: dict[str, object]) -> None:
    if not fields:
        output.note("The task has no template fields.")
    for name, value in fields.items():
        click.echo(f"{_RULE}\n# property: {name}\n{_RULE}\n{value}\n")
