"""`turnout dags pause`, `unpause` and `next-execution`."""

from collections.abc import Callable

import click

from turnout.cli import options
from turnout.cli.render import output
from turnout.core.errors import listing
from turnout.core.records import iso
from turnout.core.timetables import Plan
from turnout.operations.actor import Actor
from turnout.operations.dags import lookup, pause, timetables
from turnout.operations.runs import task_selection
from turnout.operations.workspace import Workspace
from turnout.store import dags

_FIELDS: dict[str, Callable[[Plan], float]] = {
    "logical_date": lambda plan: plan.interval.start,
    "data_interval.start": lambda plan: plan.interval.start,
    "data_interval.end": lambda plan: plan.interval.end,
    "run_after": lambda plan: plan.run_after,
}


def _switch(name: str, paused: bool, help_text: str) -> click.Command:
    @click.command(name, help=help_text)
    @click.argument("dag_id")
    @click.option("--treat-dag-id-as-regex", "is_pattern", is_flag=True, help="For every DAG whose id matches.")
    @options.yes
    @options.output
    @options.subdir
    def switch(dag_id: str, is_pattern: bool, yes: bool, form: str) -> None:
        with Workspace() as workspace:
            if is_pattern:
                lookup.refresh(workspace)
                by_id = {dag.dag_id: dag for dag in dags.active(workspace.db)}
                named = [by_id[each] for each in task_selection.matching(dag_id, by_id, "DAG")]
            else:
                named = [lookup.find_dag(workspace, dag_id)]
            changing = [dag for dag in named if dag.is_paused != paused]
            for dag in () if paused else changing:
                if backlog := pause.backlog(workspace.db, dag):
                    output.note(f"Unpausing {dag.dag_id} starts {backlog}.")
            if changing and is_pattern and not yes:
                output.confirm(f"This will {name} {listing([dag.dag_id for dag in changing], most=20)}. Go ahead?")
            for dag in changing:
                pause.set_paused(Actor.command_line(), workspace.db, dag.dag_id, paused)
        if not changing:
            output.note(f"No {'unpaused' if paused else 'paused'} DAGs were found")
        else:
            changed = listing([dag.dag_id for dag in changing])
            output.note(f"{name.capitalize()}d {changed}. As in Airflow, is_paused shows how it was before.")
        if changing or form in ("json", "yaml"):
            output.show([{"dag_id": dag.dag_id, "is_paused": dag.is_paused} for dag in changing], form)

    return switch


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


pause_command = _switch("pause", True, "Start no more runs or tasks of a DAG. Running tasks go on.")
unpause_command = _switch("unpause", False, "Let a DAG run.")
