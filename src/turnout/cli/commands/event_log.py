"""`turnout event-log`."""

from datetime import datetime

import click
from msgspec import structs

from turnout.cli import options
from turnout.cli.render import output
from turnout.operations.admin import event_log as operation
from turnout.store.db.database import Database
from turnout.store.searches import Condition, Search

_IN_A_TABLE = ("when", "event", "owner", "dag_id", "run_id", "task_id", "map_index", "try_number", "extra")


@click.command("event-log")
@click.option("--dag-id", multiple=True)
@click.option("--run-id", multiple=True)
@click.option("--task-id", multiple=True)
@click.option("--event", multiple=True, help="Such as trigger, clear, mark, paused, or a task's state.")
@click.option("--owner", multiple=True, help="A user's name.")
@click.option("--after", type=options.DATE)
@click.option("--before", type=options.DATE)
@options.limit
@options.output
@options.verbose
def event_log(after: datetime | None, before: datetime | None, limit: int, form: str, **named: tuple[str, ...]) -> None:
    """List what users have done and how tasks have changed state, the latest first. A filter may be repeated."""
    conditions = [Condition(field, "in", values) for field, values in named.items() if values]
    conditions += [Condition("at", "gt", after.timestamp())] if after else []
    conditions += [Condition("at", "lt", before.timestamp())] if before else []
    with Database() as db:
        found, total = operation.find(db, Search(conditions, ["-when"], limit))
    rows = list(map(structs.asdict, found))
    if form in ("table", "plain"):
        rows = [{name: "" if row[name] is None else row[name] for name in _IN_A_TABLE} for row in rows]
    output.show(rows, form)
    output.note_more(len(rows), total)
