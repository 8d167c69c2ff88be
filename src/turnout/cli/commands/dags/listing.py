"""`turnout dags list` and `list-runs`."""

from datetime import datetime

import click

from turnout.cli import options, output
from turnout.core.errors import Refusal, did_you_mean
from turnout.core.states import RunState
from turnout.operations import catalog
from turnout.operations.workspace import Workspace
from turnout.store import dags as stored_dags
from turnout.store import runs

_LIST_COLUMNS = ("dag_id", "fileloc", "owners", "is_paused", "bundle_name", "bundle_version")


@click.command("list")
@click.option("--columns", default=",".join(_LIST_COLUMNS), help="Which to show, separated by commas.")
@click.option("-l", "--local", is_flag=True, help="Import every file again, changed or not.")
@options.output
@options.bundle
@options.subdir
@options.verbose
def list_dags(columns: str, local: bool, form: str) -> None:
    """List the DAGs."""
    with Workspace() as workspace:
        catalog.refresh(workspace, everything=local)
        found, files = stored_dags.active(workspace.db), stored_dags.files(workspace.db)
    chosen = [name.strip() for name in columns.split(",")]
    for name in chosen:
        if name not in _LIST_COLUMNS:
            raise Refusal(f"There is no column {name!r}.{did_you_mean(name, _LIST_COLUMNS)}")
    for file in files.values():
        if file.error:
            output.note(file.error)
    values = ((dag.dag_id, dag.path, dag.owners, dag.is_paused, "dags-folder", None) for dag in found)
    rows = [dict(zip(_LIST_COLUMNS, each, strict=True)) for each in values]
    output.show([{name: row[name] for name in chosen} for row in rows], form)


@click.command("list-runs")
@click.argument("dag_id", required=False)
@click.option("-d", "--dag-id", "old_dag_id", hidden=True)
@click.option("--state", type=click.Choice([state.value for state in RunState], case_sensitive=False))
@click.option("--no-backfill", is_flag=True, help="Leave out the runs of backfills.")
@click.option("-s", "--start-date", type=options.DATE, help="The earliest logical date.")
@click.option("-e", "--end-date", type=options.DATE, help="The latest logical date.")
@options.output
@options.verbose
def list_runs(
    dag_id: str | None,
    old_dag_id: str | None,
    state: str | None,
    no_backfill: bool,
    start_date: datetime | None,
    end_date: datetime | None,
    form: str,
) -> None:
    """List the runs of a DAG, the latest first."""
    if not (dag_id := dag_id or old_dag_id):
        raise click.UsageError("Missing argument 'DAG_ID'.")
    since, until = (date.timestamp() if date else None for date in (start_date, end_date))
    with Workspace() as workspace:
        catalog.require_known(workspace, dag_id)
        found = runs.find(workspace.db, dag_id, states=[state] if state else None, since=since, until=until)
    found = [run for run in found if not (no_backfill and run.run_type == "backfill")]
    rows = [
        {
            "dag_id": run.dag_id,
            "run_id": run.run_id,
            "state": run.state,
            "run_after": output.when(run.run_after),
            "logical_date": output.when(run.logical_date),
            "start_date": output.when(run.started_at),
            "end_date": output.when(run.ended_at),
        }
        for run in found
    ]
    output.show(rows, form)
    output.note_hidden_failures(found)


COMMANDS = [list_dags, list_runs]
