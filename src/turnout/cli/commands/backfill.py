"""`turnout backfill`."""

import json
import sys
import time
from datetime import datetime
from functools import partial
from typing import Any, Literal

import click

from turnout.cli import options, progress
from turnout.cli.groups import Verbose
from turnout.cli.render import output
from turnout.control import owners
from turnout.core.records import SCHEDULER, Backfill, iso
from turnout.core.states import RunState
from turnout.operations.actor import Actor
from turnout.operations.backfills import queued
from turnout.operations.dags import lookup, stored
from turnout.operations.workspace import Workspace
from turnout.store import backfills, versions
from turnout.store.db.database import Database

_find = partial(stored.backfill, hint=" See: turnout backfill list")
backfill_id = click.argument("backfill_id", metavar="ID", type=click.IntRange(1, 2**31 - 1))


@click.group(cls=Verbose)
def backfill() -> None:
    """Have the scheduler run a range of past dates."""


@backfill.command()
@click.option("--dag-id", required=True)
@click.option("--from-date", type=options.DATE, required=True, help="The first logical date.")
@click.option("--to-date", type=options.DATE, required=True, help="The last logical date.")
@click.option("--dag-run-conf", "conf", type=options.CONF, help="A JSON object, for dag_run.conf and params.")
@click.option("--run-backwards", is_flag=True, help="Begin with the last date.")
@click.option("--max-active-runs", type=click.IntRange(1, 2**31 - 1), default=10, help="Apart from the DAG's own.")
@click.option(
    "--reprocess-behavior",
    "reprocess",
    type=click.Choice(["none", "failed", "completed"]),
    default="none",
    help="Which of the runs that exist already are run again.",
)
@click.option("--dry-run", is_flag=True, help="Only show what would be done for each date.")
@click.option("--wait", is_flag=True, help="Show progress until it is done, and exit with 1 if a run fails.")
@click.option(
    "--run-on-latest-version/--no-run-on-latest-version",
    "latest",
    default=None,
    help="Whether the runs that exist already take the latest code, which is the default, or keep their own.",
)
@options.output
@options.subdir
def create(
    dag_id: str,
    from_date: datetime,
    to_date: datetime,
    conf: dict[str, Any] | None,
    run_backwards: bool,
    max_active_runs: int,
    reprocess: Literal["none", "failed", "completed"],
    dry_run: bool,
    wait: bool,
    latest: bool | None,
    form: str,
) -> None:
    """Queue a run for each date of the DAG's schedule."""
    record = Backfill(
        dag_id=dag_id,
        from_date=from_date.timestamp(),
        to_date=to_date.timestamp(),
        max_active_runs=max_active_runs,
        backwards=run_backwards,
        reprocess=reprocess,
        conf=json.dumps(conf or {}),
        created_at=time.time(),
    )
    with Workspace() as workspace:
        db, dag = workspace.db, lookup.find_dag(workspace, dag_id)
        version = versions.load(db, dag.version_id)
        plans = queued.plan(actor := Actor.command_line(), workspace, version, record)
        if dry_run:
            output.show([_date_row(date) for date in queued.dates_of(db, record, plans)], form)
            return
        count = queued.create(actor, db, version, record, plans, latest=latest)
        progress.note_obstacles("the runs stay", dag, has_scheduler=owners.is_alive(SCHEDULER))
        has_succeeded = not wait or _follow(db, record, count)
        output.show([_row(db, record)], form)
    sys.exit(not has_succeeded)


def _date_row(date: queued.BackfillDate) -> output.Row:
    run = date.existing
    action = "create" if not run else "run again" if date.is_wanted else "leave"
    return {"logical_date": iso(date.plan.interval.start), "existing_run": run.state if run else "", "action": action}


def _follow(db: Database, record: Backfill, queued_count: int) -> bool:
    shown = None
    for _ in progress.while_it_can_go_on(db, record.dag_id, record.id):
        counts = backfills.progress(db, record.id)
        done, total = counts[RunState.SUCCESS] + counts[RunState.FAILED], sum(counts.values())
        if done != shown:
            shown = done
            output.note(f"{done:,} of {total:,} runs have ended ({counts[RunState.FAILED]:,} failed).")
        if done == total:
            if total < queued_count:
                output.note(f"{queued_count - total:,} of its runs were cancelled or deleted.")
            return counts[RunState.SUCCESS] == queued_count
    return False


def _row(db: Database, record: Backfill) -> output.Row:
    dates = {"from_date": iso(record.from_date), "to_date": iso(record.to_date)}
    counts = {str(state): count for state, count in backfills.progress(db, record.id).items()}
    return {"id": record.id, "dag_id": record.dag_id, **dates, "is_paused": record.is_paused, **counts}


@backfill.command("list")
@click.option("--dag-id")
@options.output
def list_backfills(dag_id: str | None, form: str) -> None:
    """List backfills, with how many of their runs are in each state."""
    with Workspace() as workspace:
        if dag_id:
            lookup.require_known(workspace, dag_id)
        output.show([_row(workspace.db, record) for record in backfills.find(workspace.db, dag_id)], form)


@backfill.command()
@backfill_id
def pause(backfill_id: int) -> None:
    """Begin no more of its runs."""
    with Database() as db:
        queued.set_paused(Actor.command_line(), db, _find(db, backfill_id), True)


@backfill.command()
@backfill_id
def unpause(backfill_id: int) -> None:
    """Go on with it."""
    with Database() as db:
        queued.set_paused(Actor.command_line(), db, _find(db, backfill_id), False)


@backfill.command()
@backfill_id
def cancel(backfill_id: int) -> None:
    """Begin no more of its runs. Those that it made fail, and those that existed stay as they were."""
    with Database() as db:
        click.echo(f"Cancelled {queued.cancel(Actor.command_line(), db, _find(db, backfill_id))} run(s).")
