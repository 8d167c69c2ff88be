"""`turnout dags clear`, `mark` and `delete`."""

import click

from turnout.cli import clear_and_mark, options
from turnout.cli.render import output
from turnout.core.states import RunState
from turnout.operations.actor import Actor
from turnout.operations.dags import lookup
from turnout.operations.runs.delete import delete_dag
from turnout.operations.runs.task_selection import Selection, wanted_states
from turnout.operations.workspace import Workspace
from turnout.store import dags


@click.command()
@click.argument("dag_id")
@click.option("--run-id", "run_name", metavar="RUN", required=True)
@clear_and_mark.only_failed
@clear_and_mark.only_running
@clear_and_mark.only_skipped
@clear_and_mark.latest
@clear_and_mark.dry_run
@options.yes
def clear(
    dag_id: str,
    run_name: str,
    only_failed: bool,
    only_running: bool,
    only_skipped: bool,
    latest: bool | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Run a run again. For some of its tasks, or many runs, see `tasks clear`."""
    with Workspace() as workspace:
        run = lookup.find_run(workspace, dag_id, run_name)
        tasks = Selection(states=wanted_states(only_failed, only_running, only_skipped=only_skipped))
        clear_and_mark.clear(workspace.db, [run], tasks, latest, yes=yes, dry_run=dry_run)


@click.command()
@click.argument("dag_id")
@click.argument("run_name", metavar="RUN")
@click.argument("state", type=click.Choice(["success", "failed"]))
@clear_and_mark.dry_run
@options.yes
def mark(dag_id: str, run_name: str, state: str, dry_run: bool, yes: bool) -> None:
    """Stop a run's tasks, and end it once its teardowns have run.

    With `failed`, tasks that have not started are skipped. With `success`, every task that is not skipped succeeds.
    """
    with Workspace() as workspace:
        run = lookup.find_run(workspace, dag_id, run_name)
        clear_and_mark.mark_run(workspace.db, run, RunState(state), yes=yes, dry_run=dry_run)


@click.command()
@click.argument("dag_id")
@options.yes
def delete(dag_id: str, yes: bool) -> None:
    """Delete every run of a DAG from the database. Its logs and its file stay."""
    with Workspace() as workspace:
        lookup.require_known(workspace, dag_id)
        dag = dags.get(workspace.db, dag_id)
        if not yes:
            output.confirm(f"This deletes every run of {dag_id}, and cannot be undone. Go ahead?")
        click.echo(f"Removed {delete_dag(Actor.command_line(), workspace.db, dag_id)} record(s)")
    if dag and dag.is_active:
        output.note(f"{dag.path} still defines {dag_id}, so it comes back as a new DAG.")
