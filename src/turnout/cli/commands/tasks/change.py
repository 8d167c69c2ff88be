"""`turnout tasks clear` and `mark`."""

from datetime import datetime

import click

from turnout.cli import clear_and_mark, options
from turnout.core.errors import UserError
from turnout.core.states import UNMAPPED, TaskKey, TaskState
from turnout.operations.dags import lookup, stored
from turnout.operations.runs import task_selection
from turnout.operations.runs.task_selection import Selection
from turnout.operations.workspace import Workspace
from turnout.store import runs

upstream = click.option("-u", "--upstream", is_flag=True, help="And all tasks above.")
downstream = click.option("-d", "--downstream", is_flag=True, help="And all tasks below.")


@click.command()
@click.argument("dag_id")
@click.option("-t", "--task-regex", metavar="PATTERN", help="Part of the tasks' ids, or a regular expression.")
@click.option("--run-id", "--run", "run_name", metavar="RUN", help="One run. By default, all between the dates.")
@click.option("-s", "--start-date", type=options.DATE, help="The first logical date.")
@click.option("-e", "--end-date", type=options.DATE, help="The last logical date.")
@click.option(
    "--state",
    "states",
    type=click.Choice([each.value for each in TaskState if each is not TaskState.REMOVED]),
    multiple=True,
)
@click.option("-R", "--dag-regex", is_flag=True, help="Take DAG_ID as a pattern.")
@options.map_index
@upstream
@downstream
@clear_and_mark.only_failed
@clear_and_mark.only_running
@clear_and_mark.only_skipped
@clear_and_mark.latest
@clear_and_mark.dry_run
@options.yes
@click.option("-x", "--exclude-subdags", is_flag=True, help="Leave the tasks of subdags as they are.")
@click.option("-X", "--exclude-parentdag", is_flag=True, help="For a subdag, leave its parent's tasks as they are.")
@options.bundle
@options.subdir
def clear(
    dag_id: str,
    task_regex: str | None,
    run_name: str | None,
    start_date: datetime | None,
    end_date: datetime | None,
    states: tuple[str, ...],
    dag_regex: bool,
    map_index: int,
    upstream: bool,
    downstream: bool,
    only_failed: bool,
    only_running: bool,
    only_skipped: bool,
    latest: bool | None,
    dry_run: bool,
    yes: bool,
    exclude_subdags: bool,
    exclude_parentdag: bool,
) -> None:
    """Run tasks again. Their earlier tries, logs and reasons are kept.

    A branch that is cleared decides again. Work that is cleared runs its setup and teardown again.
    """
    with Workspace() as workspace:
        db = workspace.db
        wanted = task_selection.wanted_states(only_failed, only_running, states, only_skipped=only_skipped)
        dag_ids = task_selection.matching(dag_id, runs.dag_ids(db), "DAG that has run") if dag_regex else [dag_id]
        since, until = (date.timestamp() if date else None for date in (start_date, end_date))
        if run_name:
            chosen = [lookup.find_run(workspace, each, run_name) for each in dag_ids]
        else:
            for each in dag_ids:
                lookup.require_known(workspace, each)
            chosen = [run for each in dag_ids for run in runs.find(db, each, since=since, until=until, limit=1)]
        if not chosen:
            raise UserError(f"{dag_id} has no runs {'between those dates' if start_date or end_date else 'yet'}.")
        keys = None
        if task_regex or map_index != UNMAPPED:
            task_ids = task_selection.matching(task_regex or "", task_selection.ever_in_dags_of(db, chosen), "task")
            keys = [TaskKey(task_id, map_index) for task_id in task_ids]
        tasks = Selection(keys, upstream, downstream, wanted, not exclude_subdags, not exclude_parentdag)
        if not run_name:
            chosen = [run for each in dag_ids for run in task_selection.runs_between(db, each, since, until, tasks)]
        clear_and_mark.clear(db, chosen, tasks, latest, yes=yes, dry_run=dry_run)


@click.command()
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("run_name", metavar="RUN")
@click.argument("state", type=click.Choice(["success", "failed", "skipped"]))
@click.option("--map-index", type=int, default=UNMAPPED, help="One index of a mapped task. By default, all.")
@upstream
@downstream
@clear_and_mark.latest
@clear_and_mark.dry_run
@options.yes
def mark(
    dag_id: str,
    task_id: str,
    run_name: str,
    state: str,
    map_index: int,
    upstream: bool,
    downstream: bool,
    latest: bool | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Say how a task has ended. If it is running, it is stopped.

    Tasks that its failure held back are then free to run.
    """
    with Workspace() as workspace:
        db, run = workspace.db, lookup.find_run(workspace, dag_id, run_name)
        if map_index != UNMAPPED or not runs.instances(db, run.id, [task_id]):
            stored.task(db, run, task_id, map_index, "--map-index")
        tasks = Selection([TaskKey(task_id, map_index)], upstream, downstream)
        clear_and_mark.mark(db, run, tasks, TaskState(state), latest, yes=yes, dry_run=dry_run)
