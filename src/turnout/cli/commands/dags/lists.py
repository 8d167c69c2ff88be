"""`turnout dags list` and `list-runs`."""

from datetime import datetime
from pathlib import Path

import click
from msgspec import structs

from turnout import dag_sources
from turnout.cli import options
from turnout.cli.render import output
from turnout.core.errors import UserError, did_you_mean
from turnout.core.states import RunState
from turnout.dag_sources import DagSource
from turnout.operations.dags import dag_details, lookup
from turnout.operations.workspace import Workspace
from turnout.store import dags as stored_dags
from turnout.store import runs, source_states

_LIST_COLUMNS = ("dag_id", "fileloc", "owners", "is_paused", "bundle_name", "bundle_version")
# Only a table is cut short by default. A script must not get part of a list in place of the whole.
_RUNS_IN_A_TABLE = 1000


@click.command("list")
@click.option("--columns", help="Any fields of `dags details`, separated by commas.")
@options.local
@options.output
@options.bundles
@options.source
def list_dags(columns: str | None, local: bool, form: str, only: list[DagSource] | None, path: Path | None) -> None:
    """List the DAGs."""
    chosen = [name.strip() for name in columns.split(",")] if columns else list(_LIST_COLUMNS)
    known = _LIST_COLUMNS if path else dag_details.DagDetails.__struct_fields__
    for name in chosen:
        if name not in known:
            raise UserError(
                f"There is no column {name!r}{' with --subdir' if path else ''}.{did_you_mean(name, known)}"
            )
    with Workspace() as workspace:
        rows = _read_from(workspace, path) if path else _stored(workspace, only, chosen, local)
    rows = [{name: row[name] for name in chosen} for row in rows]
    output.show(rows if columns else output.in_dialect(rows), form)


def _stored(
    workspace: Workspace, only: list[DagSource] | None, columns: list[str], everything: bool
) -> list[output.Row]:
    output.note(*(each.message for each in lookup.import_errors(workspace, None, only, everything=everything)))
    found = [dag for dag in stored_dags.active(workspace.db) if not only or dag_sources.named(dag.source, only)]
    if set(columns) <= set(_LIST_COLUMNS):
        # These columns need no graph, and there may be thousands of graphs to load.
        commits = {name: state.commit_id for name, state in source_states.by_name(workspace.db).items()}
        return [
            _row(dag.dag_id, dag.path, dag.owners, dag.is_paused, dag.source, commits.get(dag.source)) for dag in found
        ]
    return [structs.asdict(dag_details.describe(workspace.db, dag)) for dag in found]


def _read_from(workspace: Workspace, path: Path) -> list[output.Row]:
    rows = []
    for result in workspace.read([path]):
        if result.loaded.import_error:
            output.note(result.loaded.import_error)
        for graph in result.loaded.graphs:
            dag = stored_dags.get(workspace.db, graph.dag_id)
            is_paused = dag.is_paused if dag else graph.paused_at_creation
            rows.append(_row(graph.dag_id, result.file.path, graph.owners, is_paused, result.file.source))
    return sorted(rows, key=lambda row: str(row["dag_id"]))


def _row(
    dag_id: str, path: str, owners: tuple[str, ...], is_paused: bool, source: str, commit: str | None = None
) -> output.Row:
    return dict(zip(_LIST_COLUMNS, (dag_id, path, owners, is_paused, source, commit), strict=True))


@click.command("list-runs")
@click.argument("dag_id", required=False)
@click.option("-d", "--dag-id", "old_dag_id", hidden=True)
@click.option("--state", type=click.Choice([state.value for state in RunState], case_sensitive=False))
@click.option("--no-backfill", is_flag=True, help="Leave out the runs of backfills.")
@click.option("-s", "--start-date", type=options.DATE, help="The earliest logical date.")
@click.option("-e", "--end-date", type=options.DATE, help="The latest logical date.")
@click.option("--limit", type=click.IntRange(0, 10**9), help="0 for all. By default 1,000 in a table, and else all.")
@options.output
def list_runs(
    dag_id: str | None,
    old_dag_id: str | None,
    state: str | None,
    no_backfill: bool,
    start_date: datetime | None,
    end_date: datetime | None,
    limit: int | None,
    form: str,
) -> None:
    """List the runs of a DAG, the latest first."""
    if not (dag_id := dag_id or old_dag_id):
        raise click.UsageError("Missing argument 'DAG_ID'.")
    since, until = (date.timestamp() if date else None for date in (start_date, end_date))
    most = _RUNS_IN_A_TABLE if limit is None and form == "table" else limit or None
    with Workspace() as workspace:
        lookup.require_known(workspace, dag_id)
        found = runs.find(
            workspace.db,
            dag_id,
            states=[state] if state else None,
            since=since,
            until=until,
            with_backfills=not no_backfill,
            # One more is fetched, to tell whether any are left out.
            limit=most and most + 1,
        )
    shown = found[:most]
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
        for run in shown
    ]
    # Only a script that was written for Airflow 2 passes -d.
    output.show(output.in_dialect(rows, 2 if old_dag_id else None), form)
    output.note_hidden_failures(shown)
    if limit is None and len(shown) < len(found):
        output.note(f"These are the latest {len(shown):,} runs. For all of them, pass --limit 0.")
