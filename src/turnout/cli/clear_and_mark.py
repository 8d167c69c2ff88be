"""Showing what a clearing or a marking would change, asking for confirmation, and applying it."""

from collections.abc import Callable, Sequence
from functools import partial

import click

from turnout.analysis.wording import brief
from turnout.cli.render import output
from turnout.control import owners, submit
from turnout.core import reasons
from turnout.core.errors import Conflict, listing
from turnout.core.events import FailRun
from turnout.core.machine.clear_and_mark import ChangePreview
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.states import RunState, TaskState
from turnout.operations.actor import Actor
from turnout.operations.runs import change_plans, clear_and_mark
from turnout.operations.runs.clear_and_mark import PlannedChange
from turnout.operations.runs.task_selection import Selection
from turnout.operations.runs.version_choice import VersionChoice
from turnout.store import dags, runs
from turnout.store.db.database import Database

_MOST_SHOWN = 50

only_failed = click.option("-f", "--only-failed", is_flag=True, help="Only tasks that are failed or upstream_failed.")
only_running = click.option("-r", "--only-running", is_flag=True, help="Only tasks that are running.")
only_skipped = click.option("--only-skipped", is_flag=True, help="Only tasks that are skipped.")
dry_run = click.option("-n", "--dry-run", is_flag=True, help="Only show what would change.")
latest = click.option(
    "--run-on-latest-version/--no-run-on-latest-version",
    "latest",
    default=None,
    help="Go on with the latest code, or with the run's own. By default, only a running run keeps its own.",
)

_Plan = Callable[[Sequence[RunRecord]], Sequence[PlannedChange]]


def clear(
    db: Database, of_runs: Sequence[RunRecord], tasks: Selection, latest: bool | None, *, yes: bool, dry_run: bool
) -> None:
    plan = partial(change_plans.plan_clearing, actor := Actor.command_line(), db, tasks=tasks, latest=latest)
    if (done := _confirm_and_apply(actor, db, of_runs, plan, yes=yes, dry_run=dry_run)) is not None:
        click.echo(f"Cleared {sum(len(each.reset) for each in done)} task instance(s) across {len(done)} Dag run(s).")


def mark(
    db: Database, run: RunRecord, tasks: Selection, state: TaskState, latest: bool | None, *, yes: bool, dry_run: bool
) -> None:
    actor = Actor.command_line()
    plan = partial(change_plans.plan_marking, actor, db, tasks=tasks, state=state, latest=latest)
    if (done := _confirm_and_apply(actor, db, [run], plan, yes=yes, dry_run=dry_run)) is not None:
        click.echo(f"Marked {sum(len(each.marked) for each in done)} task instance(s) as {state}.")


def mark_run(db: Database, run: RunRecord, state: RunState, *, yes: bool, dry_run: bool) -> None:
    def plan(of_runs: Sequence[RunRecord]) -> list[PlannedChange]:
        return [clear_and_mark.plan_ending(actor, db, each, state) for each in of_runs]

    actor = Actor.command_line()
    if done := _confirm_and_apply(actor, db, [run], plan, yes=yes, dry_run=dry_run):
        click.echo(f"Marked {run.run_id} as {state}.")
        if teardowns := [str(task.key) for task in done[0].teardowns]:
            output.note(f"The run ends after its teardowns: {listing(teardowns)}.")


def _confirm_and_apply(
    actor: Actor, db: Database, of_runs: Sequence[RunRecord], plan: _Plan, *, yes: bool, dry_run: bool
) -> list[ChangePreview] | None:
    """Returns what changed in each run, or None for a dry run."""
    while True:
        planned = plan(of_runs)
        for run, _, preview in planned[:_MOST_SHOWN]:
            _note_left_skipped(run, preview)
        changing = [each for each in planned if each.has_effect]
        _note_versions(db, changing, only_if_changed=yes and not dry_run)
        lines = [line for each in changing for line in _lines(each)]
        if dry_run:
            click.echo("\n".join(lines) or "Nothing would change.")
            return None
        if asks := bool(lines) and not yes:
            more = [f"... and {len(lines) - _MOST_SHOWN:,} more. To see all: --dry-run"] * (len(lines) > _MOST_SHOWN)
            output.note("\n".join([*lines[:_MOST_SHOWN], *more]))
            output.confirm("Go ahead?")
        try:
            clear_and_mark.apply(actor, db, changing, token=clear_and_mark.token_of(changing) if asks else None)
        except Conflict as conflict:
            output.note(str(conflict))
            of_runs = [now for run in of_runs if (now := runs.by_id(db, run.id))]
        else:
            _note_if_waiting(db, [each.run for each in changing])
            return [each.preview for each in changing]


def _note_versions(db: Database, changing: Sequence[PlannedChange], *, only_if_changed: bool) -> None:
    choice, alike = VersionChoice(db), dict[tuple[str, str], list[str]]()
    for change in (each for each in changing if each.runs_tasks):
        run, chosen = change.run, change.resume.version_id if change.resume else None
        latest = choice.latest_id(run) or run.version_id
        if latest != run.version_id or not only_if_changed:
            other = "--run-on-latest-version" if chosen != latest else "--no-run-on-latest-version"
            offer = f". For the other: {other}" if chosen and latest != run.version_id else "."
            alike.setdefault((run.dag_id, choice.describe(run, change.resume) + offer), []).append(run.run_id)
    for (dag_id, text), run_ids in alike.items():
        output.note(f"{'The run' if len(run_ids) == 1 else 'Each of the runs'} {listing(run_ids)} of {dag_id} {text}")


def _note_if_waiting(db: Database, changed: Sequence[RunRecord]) -> None:
    waiting = [now for run in changed if (now := runs.by_id(db, run.id)) and not now.state.finished]
    for dag_id in sorted({run.dag_id for run in waiting}):
        if (dag := dags.get(db, dag_id)) and dag.is_paused:
            output.note(f"{dag_id} is paused, so nothing runs until: turnout dags unpause {dag_id}")
    if not owners.is_alive(SCHEDULER) and (unheld := [run for run in waiting if not submit.holder_of(run)]):
        or_here = f", or: turnout run FILE --run-id {unheld[0].run_id}" if len(unheld) == 1 else ""
        output.note(f"No scheduler is running. To go on: turnout scheduler{or_here}")


def _lines(change: PlannedChange) -> list[str]:
    run, name = change.run, f"{change.run.dag_id} {change.run.run_id}"
    ending = RunState.FAILED if isinstance(change.request, FailRun) else RunState.SUCCESS
    of_run = [f"{name}: {run.state} -> {ending}"] if change.ends_run else []
    return [*of_run, *(f"{name} {task.key}: {task.state} -> {outcome}" for task, outcome in change.outcomes())]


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
