"""Clearing and marking runs and tasks, and setting their notes. A change is planned first, so that it can be shown."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from turnout.control import submit
from turnout.core.access.permissions import Permission
from turnout.core.errors import Conflict, listing
from turnout.core.events import Clear, FailRun, Mark, QueueRun, Resume, TaskChange, TaskInstanceRecord
from turnout.core.machine import clear_and_mark
from turnout.core.machine.clear_and_mark import ChangePreview
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.operations.actor import Actor
from turnout.store import page_queries, runs
from turnout.store.db.database import Database

_MOST_NAMED = 8


class PlannedChange(NamedTuple):
    """A clearing or a marking in one run, with the tasks that it would change."""

    run: RunRecord
    request: TaskChange
    preview: ChangePreview

    @classmethod
    def of(cls, db: Database, run: RunRecord, request: TaskChange) -> "PlannedChange":
        return cls(run, request, submit.preview(db, run, request))

    @property
    def ends_run(self) -> bool:
        return _ends_run(self.request)

    @property
    def has_effect(self) -> bool:
        return self.ends_run or bool(self.preview.changed)

    @property
    def runs_tasks(self) -> bool:
        return bool(self.preview.reset or self.preview.added)

    @property
    def resume(self) -> Resume | None:
        return None if isinstance(self.request, FailRun) else self.request.resume

    def outcomes(self) -> Iterator[tuple[TaskInstanceRecord, str]]:
        """Each task in the preview, with the state that it is marked with, or else what happens to it."""
        request, preview = self.request, self.preview
        if not isinstance(request, Clear):
            yield from ((task, clear_and_mark.marked_as(request, task)) for task in preview.marked)
        others = {"cleared": preview.reset, "added": preview.added, "removed": preview.removed}
        for outcome, tasks in (*others.items(), ("still runs", preview.teardowns)):
            yield from ((task, outcome) for task in tasks)


def plan_ending(actor: Actor, db: Database, run: RunRecord, state: RunState) -> PlannedChange:
    """For marking a whole run as a success or as failed."""
    success = Mark((), TaskState.SUCCESS, actor.name, ends_run=True)
    return PlannedChange.of(db, run, success if state is RunState.SUCCESS else FailRun(actor.name))


def token_of(changes: Iterable[PlannedChange]) -> str:
    """Stands for all that a preview shows, so that a later request can say which preview it agrees to."""
    shown = [
        (
            each.run.id,
            each.preview.digest,
            each.resume and each.resume.version_id,
            [str(to) for _, to in each.outcomes()],
        )
        for each in changes
        if each.has_effect
    ]
    return hashlib.sha256(repr(shown).encode()).hexdigest()[:32]


def apply(
    actor: Actor, db: Database, changes: Sequence[PlannedChange], note: str | None = None, *, token: str | None = None
) -> None:
    """`note` is set on the tasks that were cleared. As part of the clearing, it has no line in the audit log.

    With the `token` of a preview, each run changes exactly as that showed, or not at all, and Conflict is raised.
    """
    changes = [each for each in changes if each.has_effect]
    for each in changes:
        actor.require(Permission.EDIT, each.run.dag_id)
    if token is not None:
        _check_unchanged(db, changes, token)
    for done, change in enumerate(changes):
        run, request = change.run, change.request if token is None else _as_previewed(change)
        try:
            change_tasks(
                actor, db, run, request, [task.key for task in change.preview.marked or change.preview.changed]
            )
        except Conflict as conflict:
            before = f" {done:,} other run(s) had been changed as it showed." if done else ""
            raise Conflict(f"{conflict}{before}") from None
        if note is not None:
            page_queries.set_notes(db, run.id, [task.key for task in change.preview.reset], note)


def _check_unchanged(db: Database, changes: Sequence[PlannedChange], token: str) -> None:
    """Each run is compared again as it is changed. Looking at the later ones now avoids stopping half way."""
    now = [PlannedChange.of(db, runs.by_id(db, run.id) or run, request) for run, request, _ in changes[1:]]
    if token_of([*changes[:1], *now]) != token:
        raise Conflict("The tasks or their code have changed since the preview, so all is left as it is.")


def _as_previewed(change: PlannedChange) -> TaskChange:
    request = replace(change.request, expects=change.preview.digest)
    return replace(request, resume=replace(change.resume, is_pinned=True)) if change.resume else request


def change_tasks(actor: Actor, db: Database, run: RunRecord, request: TaskChange, changed: Iterable[TaskKey]) -> None:
    try:
        submit.submit(db, run, request)
    except submit.Pending:
        # The change is still to be made, and nothing else would say who asked for it.
        _audit(actor, db, run, request, changed)
        raise
    _audit(actor, db, run, request, changed)


def _audit(actor: Actor, db: Database, run: RunRecord, request: TaskChange, changed: Iterable[TaskKey]) -> None:
    every = [str(key) for key in changed]
    names = listing(every, most=_MOST_NAMED)
    match request:
        case Clear():
            what = f"cleared {names}"
        case Mark():
            what = f"marked {'the run' if request.ends_run else names} as {request.state}"
        case FailRun():
            what = "marked the run as failed"
    names_all = len(every) <= _MOST_NAMED and not _ends_run(request)
    actor.audit(db, what, run.dag_id, run.run_id, details="" if names_all else ", ".join(every))


def _ends_run(request: TaskChange) -> bool:
    return isinstance(request, FailRun) or (isinstance(request, Mark) and request.ends_run)


def mark_run(actor: Actor, db: Database, run: RunRecord, state: RunState, token: str | None = None) -> None:
    """Any state but success and failed sends a finished run back to the queue."""
    if state.finished:
        apply(actor, db, [plan_ending(actor, db, run, state)], token=token)
    else:
        submit.submit(db, run, QueueRun(actor.name))
        actor.audit(db, f"marked the run as {state}", run.dag_id, run.run_id)


def set_run_note(actor: Actor, db: Database, run: RunRecord, note: str | None, seen: str | None = None) -> None:
    """`seen` is the note that the user began from. If another has been written since, Conflict is raised."""
    with db.transaction():
        require_note((runs.by_id(db, run.id) or run).note, seen, note)
        runs.update(db, run, note=note)
        actor.audit(db, "changed the run's note", run.dag_id, run.run_id)


def set_task_notes(
    actor: Actor, db: Database, run: RunRecord, keys: Collection[TaskKey], note: str, seen: str | None = None
) -> None:
    with db.transaction():
        require_task_notes(db, run, keys, note, seen)
        page_queries.set_notes(db, run.id, keys, note)
        actor.audit(db, "changed the note of a task", run.dag_id, run.run_id, details=", ".join(map(str, keys)))


def require_task_notes(db: Database, run: RunRecord, keys: Collection[TaskKey], note: str, seen: str | None) -> None:
    stored = {} if seen is None else page_queries.notes(db, run.id)
    for key in keys:
        require_note(stored.get(key), seen, note)


def require_note(stored: str | None, seen: str | None, new: str | None) -> None:
    # A browser changes the line endings. A request that is repeated finds its own note.
    if seen is not None and (stored or "").splitlines() not in (seen.splitlines(), (new or "").splitlines()):
        raise Conflict("The note has been changed since you read it, and is left as it is.")
