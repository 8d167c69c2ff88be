"""`turnout dags pause`, `unpause` and `next-execution`."""

from collections.abc import Callable

import click

from turnout.cli import options
from turnout.cli.render import output
from turnout.core.errors import listing
from turnout.core.records import iso
from turnout.core.timetables import Plan
from turnout.operations.actor import Actor
from turnout.operations.dags import backlog, lookup, pause, timetables
from turnout.operations.runs import task_selection
from turnout.operations.workspace import Workspace
from turnout.store import dags
from turnout.store.dags import DagRecord

_FIELDS: dict[str, Callable[[Plan], float]] = {
    "logical_date": lambda plan: plan.interval.start,
    "data_interval.start": lambda plan: plan.interval.start,
    "data_interval.end": lambda plan: plan.interval.end,
    "run_after": lambda plan: plan.run_after,
}

_is_pattern = click.option(
    "--treat-dag-id-as-regex", "is_pattern", is_flag=True, help="For every DAG whose id matches."
)


@click.command("pause")
@click.argument("dag_id")
@_is_pattern
@options.yes
@options.output
@options.subdir
def pause_command(dag_id: str, is_pattern: bool, yes: bool, form: str) -> None:
    """Start no more runs or tasks of a DAG. Running tasks go on."""
    with Workspace() as workspace:
        changing = [dag for dag in _named(workspace, dag_id, is_pattern) if not dag.is_paused]
        _switch(workspace, changing, paused=True, asks=is_pattern and not yes)
    _show([{"dag_id": dag.dag_id, "is_paused": False} for dag in changing], form)


@click.command("unpause")
@click.argument("dag_id")
@_is_pattern
@click.option("-n", "--dry-run", is_flag=True, help="Only say how many runs it would start.")
@options.yes
@options.output
@options.subdir
def unpause_command(dag_id: str, is_pattern: bool, dry_run: bool, yes: bool, form: str) -> None:
    """Let a DAG run, and say how many runs that starts."""
    rows: list[output.Row] = []
    with Workspace() as workspace:
        changing = [dag for dag in _named(workspace, dag_id, is_pattern) if dag.is_paused]
        for dag in changing:
            waiting = backlog.of(workspace.db, dag, workspace)
            output.note(f"Unpausing {dag.dag_id} starts {waiting}.", *backlog.remarks(workspace.db, dag, waiting))
            # Scripts split Airflow's table by its columns, so only JSON and YAML have another.
            count = {"runs_to_start": None if waiting.scheduled.error else waiting.total}
            rows.append({"dag_id": dag.dag_id, "is_paused": True} | (count if form in ("json", "yaml") else {}))
        if dry_run and changing:
            output.note("Nothing was changed.")
        else:
            _switch(workspace, changing, paused=False, asks=is_pattern and not yes)
    _show(rows, form)


def _named(workspace: Workspace, dag_id: str, is_pattern: bool) -> list[DagRecord]:
    if not is_pattern:
        return [lookup.find_dag(workspace, dag_id)]
    lookup.refresh(workspace)
    by_id = {dag.dag_id: dag for dag in dags.active(workspace.db)}
    return [by_id[each] for each in task_selection.matching(dag_id, by_id, "DAG")]


def _switch(workspace: Workspace, changing: list[DagRecord], *, paused: bool, asks: bool) -> None:
    verb, dag_ids = "pause" if paused else "unpause", [dag.dag_id for dag in changing]
    if not changing:
        return output.note(f"No {'unpaused' if paused else 'paused'} DAGs were found")
    if asks:
        output.confirm(f"This will {verb} {listing(dag_ids, most=20)}. Go ahead?")
    for dag_id in dag_ids:
        pause.set_paused(Actor.command_line(), workspace.db, dag_id, paused)
    return output.note(f"{verb.capitalize()}d {listing(dag_ids)}. As in Airflow, is_paused shows how it was before.")


def _show(rows: list[output.Row], form: str) -> None:
    if rows or form in ("json", "yaml"):
        output.show(rows, form)


@click.command("next-execution")
@click.argument("dag_id")
@click.option("-n", "--num-executions", "most", type=click.IntRange(1, 10_000), default=1, help="How many.")
@click.option("--field", type=click.Choice(list(_FIELDS)), default="logical_date")
@click.option("--table", "as_table", is_flag=True, help="Show all fields.")
@options.bundle
@options.subdir
def next_execution(dag_id: str, most: int, field: str, as_table: bool) -> None:
    """Print the logical dates of the next scheduled runs."""
    with Workspace() as workspace:
        dag = lookup.find_dag(workspace, dag_id)
        plans = timetables.next_runs(workspace, dag, most)
    if dag.is_paused:
        output.note(f"{dag_id} is paused, so these runs will not be made until: turnout dags unpause {dag_id}")
    if as_table:
        return output.show([{name: iso(read(plan)) for name, read in _FIELDS.items()} for plan in plans], "table")
    return click.echo("\n".join([*(iso(_FIELDS[field](plan)) for plan in plans), *["None"] * (len(plans) < most)]))
