"""Showing what a clearing or a marking would change, asking for confirmation, and applying it."""

from collections.abc import Sequence

import click

from turnout.analysis.wording import brief
from turnout.cli.render import output
from turnout.control import owners, submit
from turnout.core import events, reasons
from turnout.core.clear_and_mark import ChangePreview
from turnout.core.errors import listing
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import TaskState
from turnout.operations.actor import Actor
from turnout.operations.runs import clear_and_mark
from turnout.operations.runs.clear_and_mark import PlannedChange
from turnout.operations.runs.task_selection import Selection
from turnout.store import dags, runs
from turnout.store.db.database import Database

_MOST_SHOWN = 50

only_failed = click.option("-f", "--only-failed", is_flag=True, help="Only tasks that are failed or upstream_failed.")
only_running = click.option("-r", "--only-running", is_flag=True, help="Only tasks that are running.")
dry_run = click.option("-n", "--dry-run", is_flag=True, help="Only show what would change.")


def clear(db: Database, of_runs: Sequence[RunRecord], tasks: Selection, *, yes: bool, dry_run: bool) -> None:
    planned = clear_and_mark.plan_clearing(actor := Actor.command_line(), db, of_runs, tasks)
    if (done := _confirm_and_apply(actor, db, planned, yes=yes, dry_run=dry_run)) is not None:
        click.echo(f"Cleared {sum(len(each.reset) for each in done)} task instance(s) across {len(done)} Dag run(s).")


def mark(db: Database, run: RunRecord, tasks: Selection, state: TaskState, *, yes: bool, dry_run: bool) -> None:
    planned = clear_and_mark.plan_marking(actor := Actor.command_line(), db, [run], tasks, state)
    if (done := _confirm_and_apply(actor, db, planned, yes=yes, dry_run=dry_run)) is not None:
        click.echo(f"Marked {sum(len(each.marked) for each in done)} task instance(s) as {state}.")


def _confirm_and_apply(
    actor: Actor, db: Database, planned: Sequence[PlannedChange], *, yes: bool, dry_run: bool
) -> list[ChangePreview] | None:
    """Returns what changed in each run, or None for a dry run."""
    for run, _, preview in planned[:_MOST_SHOWN]:
        _note_left_skipped(run, preview)
    changing = [each for each in planned if each.preview.marked or each.preview.reset]
    lines = [line for each in changing for line in _lines(*each)]
    if dry_run:
        click.echo("\n".join(lines) or "Nothing would change.")
        return None
    if lines and not yes:
        more = [f"... and {len(lines) - _MOST_SHOWN:,} more. To see all: --dry-run"] * (len(lines) > _MOST_SHOWN)
        output.note("\n".join([*lines[:_MOST_SHOWN], *more]))
        output.confirm("Go ahead?")
    clear_and_mark.apply(actor, db, changing)
    _note_if_waiting(db, [each.run for each in changing])
    return [each.preview for each in changing]


def _note_if_waiting(db: Database, changed: Sequence[RunRecord]) -> None:
    waiting = [now for run in changed if (now := runs.by_id(db, run.id)) and not now.state.finished]
    for dag_id in sorted({run.dag_id for run in waiting}):
        if (dag := dags.get(db, dag_id)) and dag.is_paused:
            output.note(f"{dag_id} is paused, so nothing runs until: turnout dags unpause {dag_id}")
    if not owners.is_alive(SCHEDULER) and (unheld := [run for run in waiting if not submit.holder_of(run)]):
        or_here = f", or: turnout run FILE --run-id {unheld[0].run_id}" if len(unheld) == 1 else ""
        output.note(f"No scheduler is running. To go on: turnout scheduler{or_here}")


def _lines(run: RunRecord, request: events.Clear | events.Mark, preview: ChangePreview) -> list[str]:
    becomes = request.state if isinstance(request, events.Mark) else None
    changes = [*((task, becomes) for task in preview.marked), *((task, "cleared") for task in preview.reset)]
    return [f"{run.dag_id} {run.run_id} {task.key}: {task.state} -> {after}" for task, after in changes]


def _note_left_skipped(run: RunRecord, preview: ChangePreview) -> None:
    by_reason: dict[reasons.SkippedBy, list[str]] = {}
    for task in preview.left_skipped:
        assert isinstance(task.reason, reasons.SkippedBy)
        by_reason.setdefault(task.reason, []).append(str(task.key))
    for reason, names in by_reason.items():
        stays = "stays" if len(names) == 1 else "stay"
        output.note(
            f"{listing(names)} {stays} skipped in {run.run_id}: {brief(reason)}. "
            f"To have it decide again, clear {reason.decider} too."
        )
