"""`turnout dags backfill`, as Airflow 2 spells it."""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import click

from turnout.analysis import summary
from turnout.cli import options
from turnout.cli.render import output
from turnout.control import create_run
from turnout.core.errors import UserError
from turnout.core.records import iso
from turnout.core.states import RunState
from turnout.operations.actor import Actor
from turnout.operations.backfills import dates
from turnout.operations.dags import lookup
from turnout.operations.runs import task_selection
from turnout.operations.workspace import Workspace
from turnout.snapshots import pins
from turnout.store import pools, runs, versions


@click.command()
@click.argument("dag_id")
@click.option("-s", "--start-date", type=options.DATE, help="The first logical date.")
@click.option("-e", "--end-date", type=options.DATE, help="The last. Either date alone stands for both.")
@click.option("-t", "--task-regex", metavar="PATTERN", help="Only these tasks, and those above them.")
@click.option("-i", "--ignore-dependencies", is_flag=True, help="With -t, leave out the tasks above.")
@options.conf
@click.option("-m", "--mark-success", is_flag=True, help="Tasks succeed without running.")
@click.option("-n", "--dry-run", is_flag=True, help="Only print the dates.")
@click.option("-B", "--run-backwards", is_flag=True, help="Begin with the last date.")
@click.option("--reset-dagruns", "again", flag_value="all", help="Clear the runs that exist already.")
@click.option("--rerun-failed-tasks", "again", flag_value="failed", help="Clear their failed tasks.")
@click.option("--continue-on-failures", is_flag=True, help="Go on to later dates when a run fails.")
@click.option("--pool", help="For every task.")
@options.yes
@options.accepted("-I", "--ignore-first-depends-on-past", is_flag=True)
@options.accepted("-l", "--local", is_flag=True)
@options.accepted("-x", "--donot-pickle", is_flag=True)
@options.source
def backfill(
    dag_id: str,
    start_date: datetime | None,
    end_date: datetime | None,
    task_regex: str | None,
    ignore_dependencies: bool,
    conf: dict[str, Any] | None,
    mark_success: bool,
    dry_run: bool,
    run_backwards: bool,
    again: Literal["failed", "all"] | None,
    continue_on_failures: bool,
    pool: str | None,
    yes: bool,
    path: Path | None,
) -> None:
    """Run a range of past dates now, with no scheduler. Exits with 1 unless all of them succeed."""
    from turnout.operations.backfills import in_process

    if not (since := start_date or end_date):
        raise click.UsageError("Give --start-date, --end-date or both.")
    with Workspace() as workspace:
        db = workspace.db
        graph, file, error = lookup.find_definition(workspace, dag_id, path)
        output.note_old_version(error)
        file = file if error else pins.pin(file)
        with db.transaction():
            version = versions.save(db, graph, file)
        conf = create_run.checked_conf(version, conf or {})
        if pool and pool not in pools.by_name(db):
            raise UserError(f"There is no pool {pool!r}. See: turnout pools list")
        task_ids = None
        if task_regex:
            named = task_selection.matching(task_regex, (task.task_id for task in version.graph.tasks), "task")
            task_ids = in_process.with_needed(version.graph, named, upstream=not ignore_dependencies)
        until = end_date or since
        plans = dates.plans(workspace, version, since.timestamp(), until.timestamp(), backwards=run_backwards)
        if dry_run:
            click.echo("\n".join(iso(plan.interval.start) for plan in plans))
            return
        if again == "all" and not yes and (count := sum(bool(dates.existing(db, dag_id, plan)) for plan in plans)):
            output.confirm(f"This clears {count} run(s) of {dag_id}. Go ahead?")
        wanted = in_process.BackfillOptions(
            json.dumps(conf or {}), task_ids, pool, again or "none", mark_success, continue_on_failures
        )
        succeeded = 0
        for number, run in enumerate(in_process.run(Actor.command_line(), workspace, version, plans, wanted), 1):
            succeeded += run.state is RunState.SUCCESS
            elsewhere = f"{dag_id} {run.run_id} is being run by another process."
            ending = summary.verdict(run, runs.instances(db, run.id)) if run.state.finished else elsewhere
            click.echo(f"[{number} of {len(plans)}] {ending}")
    if succeeded < len(plans):
        output.note(f"{succeeded} of {len(plans)} runs succeeded. To try the others again: --rerun-failed-tasks")
    sys.exit(succeeded < len(plans))
