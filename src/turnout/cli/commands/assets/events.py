"""`turnout assets materialize`, `post-event` and `list-events`."""

from typing import Any

import click
from msgspec import structs

from turnout.cli import options, progress
from turnout.cli.render import output
from turnout.control import owners
from turnout.control.run_request import RunRequest
from turnout.core.errors import listing
from turnout.core.records import SCHEDULER
from turnout.operations.actor import Actor
from turnout.operations.assets import events
from turnout.operations.assets.events import EventDetails
from turnout.operations.assets.lookup import current_catalog
from turnout.operations.dags import stored
from turnout.operations.runs.trigger import trigger
from turnout.operations.workspace import Workspace
from turnout.store.searches import Search

_IN_A_TABLE = ("id", "timestamp", "name", "extra", "source_dag_id", "source_run_id", "source_task_id")


@click.command()
@options.asset_name
@options.asset_uri
@options.output
def materialize(name: str | None, uri: str | None, form: str) -> None:
    """Queue a run of the DAG that updates an asset."""
    with Workspace() as workspace:
        db, known = workspace.db, current_catalog(workspace)
        dag_id = events.producer(known, known.find(name, uri))
        run, has_scheduler = trigger(Actor.command_line(), db, dag_id, RunRequest())
        progress.note_obstacles("the run stays", stored.dag(db, dag_id), has_scheduler=has_scheduler)
    output.show([output.triggered(run)], form)


@click.command("post-event")
@options.asset_name
@options.asset_uri
@click.option("--extra", type=options.CONF, help="A JSON object, for the event's `extra`.")
@options.output
def post_event(name: str | None, uri: str | None, extra: dict[str, Any] | None, form: str) -> None:
    """Update an asset as a task would, so that the DAGs which wait for it run."""
    with Workspace() as workspace:
        asset = current_catalog(workspace).find(name, uri)
        _show([events.post(Actor.command_line(), workspace.db, asset, extra)], form)
    waiting = [use for use in asset.uses if use.awaits and use.is_active]
    if not waiting:
        output.note(f"No DAG waits for {asset.spec.name}.")
    if paused := [use.dag_id for use in waiting if use.is_paused]:
        output.note(f"A paused DAG misses the event, even once it is unpaused: {listing(paused, most=10)}.")
    if len(paused) < len(waiting) and not owners.is_alive(SCHEDULER):
        output.note("No scheduler is running, so the event stays queued until you start one: turnout scheduler")


@click.command("list-events")
@options.asset_name
@options.asset_uri
@options.limit
@options.output
def list_events(name: str | None, uri: str | None, limit: int, form: str) -> None:
    """List the events of one asset or of all, the latest first, with the runs that they started."""
    with Workspace() as workspace:
        among = [current_catalog(workspace).find(name, uri)] if name or uri else None
        found, total = events.find(workspace.db, Search(order=["-timestamp"], limit=limit), among)
    _show(found, form)
    output.note_more(len(found), total)


def _show(found: list[EventDetails], form: str) -> None:
    def line(event: EventDetails) -> output.Row:
        started = [f"{run['dag_id']}/{run['run_id']}" for run in event.created_dagruns]
        return {name: getattr(event, name) or "" for name in _IN_A_TABLE} | {"created_dagruns": started}

    output.show(list(map(line if form in ("table", "plain") else structs.asdict, found)), form)
