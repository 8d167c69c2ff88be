"""Showing what a clearing or a marking would change, asking, and carrying it out."""

from collections.abc import Sequence

import click

from turnout.analysis.wording import brief
from turnout.cli.render import output
from turnout.control import owners, submit
from turnout.core import events, reasons
from turnout.core.clear_and_mark import ChangePreview
from turnout.core.errors import listing
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import FAILURES, TaskState
from turnout.store import dags, runs
from turnout.store.db.database import Database

Order = tuple[RunRecord, events.Clear | events.Mark]

_MOST_SHOWN = 50

only_failed = click.option("-f", "--only-failed", is_flag=True, help="Only tasks that are failed or upstream_failed.")
only_running = click.option("-r", "--only-running", is_flag=True, help="Only tasks that are running.")
dry_run = click.option("-n", "--dry-run", is_flag=True, help="Only show what would change.")


def wanted_states(only_failed: bool, only_running: bool, named: Sequence[str] = ()) -> set[TaskState] | None:
    states = {*map(TaskState, named), *(FAILURES if only_failed else ()), *[TaskState.RUNNING] * only_running}
    return states or None


def carry_out(db: Database, orders: Sequence[Order], *, yes: bool, dry_run: bool) -> list[ChangePreview] | None:
    """Returns the changes, run by run, or None if they were only shown."""
    previews = [(run, request, submit.preview(db, run, request)) for run, request in orders]
    for run, _, revision in previews[:_MOST_SHOWN]:
        _note_left_skipped(run, revision)
    changing = [(run, request, revision) for run, request, revision in previews if revision.marked or revision.reset]
    lines = [line for each in changing for line in _lines(*each)]
    if dry_run:
        click.echo("\n".join(lines) or "Nothing would change.")
        return None
    if lines and not yes:
        more = [f"... and {len(lines) - _MOST_SHOWN:,} more. To see all: --dry-run"] * (len(lines) > _MOST_SHOWN)
        output.note("\n".join([*lines[:_MOST_SHOWN], *more]))
        output.confirm("Go ahead?")
    for run, request, _ in changing:
        submit.submit(db, run, request)
    note_if_waiting(db, [run for run, _, _ in changing])
    return [revision for _, _, revision in changing]


def clear(db: Database, orders: Sequence[Order], *, yes: bool, dry_run: bool) -> None:
    if (done := carry_out(db, orders, yes=yes, dry_run=dry_run)) is not None:
        click.echo(f"Cleared {sum(len(each.reset) for each in done)} task instance(s) across {len(done)} Dag run(s).")


def note_if_waiting(db: Database, changed: Sequence[RunRecord]) -> None:
    waiting = [now for run in changed if (now := runs.by_id(db, run.id)) and not now.state.finished]
    for dag_id in sorted({run.dag_id for run in waiting}):
        if (dag := dags.get(db, dag_id)) and dag.is_paused:
            output.note(f"{dag_id} is paused, so nothing runs until: turnout dags unpause {dag_id}")
    if not owners.is_alive(SCHEDULER) and (unheld := [run for run in waiting if not submit.holder_of(run)]):
        or_here = f", or: turnout run FILE --run-id {unheld[0].run_id}" if len(unheld) == 1 else ""
        output.note(f"No scheduler is running. To go on: turnout scheduler{or_here}")


def _lines(run: RunRecord, request: events.Clear | events.Mark, revision: ChangePreview) -> list[str]:
    becomes = request.state if isinstance(request, events.Mark) else None
    changes = [*((task, becomes) for task in revision.marked), *((task, "cleared") for task in revision.reset)]
    return [f"{run.dag_id} {run.run_id} {task.key}: {task.state} -> {after}" for task, after in changes]


def _note_left_skipped(run: RunRecord, revision: ChangePreview) -> None:
    by_reason: dict[reasons.SkippedBy, list[str]] = {}
    for task in revision.left_skipped:
        assert isinstance(task.reason, reasons.SkippedBy)
        by_reason.setdefault(task.reason, []).append(str(task.key))
    for reason, names in by_reason.items():
        stays = "stays" if len(names) == 1 else "stay"
        output.note(
            f"{listing(names)} {stays} skipped in {run.run_id}: {brief(reason)}. "
            f"To have it decide again, clear {reason.decider} too."
        )
