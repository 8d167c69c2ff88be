"""The changes that the scheduler has made since its last commit. They are stored together, or not at all."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from msgspec import structs
from sqlalchemy import Delete, Table, bindparam, select

from turnout.core.assets import AssetEvent, AssetEventRecord
from turnout.core.events import Step, TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey
from turnout.store import assets, changes
from turnout.store.db.database import Database, Rejected
from turnout.store.db.upserts import upsert
from turnout.store.tables import runs, tasks, xcoms


def _delete_of_task(table: Table) -> Delete:
    return table.delete().where(*(table.c[name] == bindparam(name) for name in ("run", "task_id", "map_index")))


_RUN_COLUMNS = ("state", "reason", "started_at", "ended_at", "version_id", "owner", "interval_start", "interval_end")

_OF_XCOM = [column for column in xcoms.c if column.name != "run"]
# It inserts nothing if the run is gone. A finished run may be deleted while its callback is still pushing.
_PUT_XCOM = upsert(xcoms).from_select(
    [xcoms.c.run, *_OF_XCOM],
    select(runs.c.id, *(bindparam(column.name, type_=column.type) for column in _OF_XCOM)).where(
        runs.c.id == bindparam("run")
    ),
)

Row = dict[str, Any]
OnWritten = Callable[[Rejected | None], object]


class WriteBatch:
    """Also holds the effects of those changes, such as launches. Only a commit runs them, so they are lost with it."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._update_run = db.prepare(runs.update().where(runs.c.id == bindparam("run")), _RUN_COLUMNS)
        self._put_task, self._delete_task = db.prepare(upsert(tasks)), db.prepare(_delete_of_task(tasks))
        self._put_xcom, self._delete_xcoms = db.prepare(_PUT_XCOM), db.prepare(_delete_of_task(xcoms))
        self._add_change = db.prepare(changes.INSERT, changes.INSERTED_COLUMNS)
        self._runs: dict[int, RunRecord] = {}
        # None for a task instance that is to be deleted.
        self._tasks: dict[tuple[int, TaskKey], TaskInstanceRecord | None] = {}
        self._changes: list[Row] = []
        self._cleared: list[Row] = []
        self._new_outputs: deque[tuple[Callable[[], object] | None, OnWritten]] = deque()
        # Outputs that the database has accepted. They are written again if the commit fails.
        self._outputs: list[Callable[[], object]] = []
        self._others: list[Callable[[], object]] = []
        self._writes = (self._runs, self._tasks, self._changes, self._outputs, self._cleared, self._others)
        self._effects: deque[Callable[[], object]] = deque()
        self._transaction = ExitStack()

    def record(self, run: RunRecord, step: Step) -> None:
        """Adds the step's changes, and updates `run` to match."""
        for key in step.removed:
            self._tasks[run.id, key] = None
        for key, instance in step.touched.items():
            self._tasks[run.id, key] = instance
        for key in step.cleared:
            self.clear_xcoms(run.id, key)
        for change in step.changes:
            if isinstance(change.state, RunState):
                if not change.state.finished:
                    run.started_at = change.at if change.state is RunState.RUNNING else None
                run.state, run.reason = change.state, change.reason
                run.ended_at = change.at if change.state.finished else None
                self._runs[run.id] = run
            self._changes.append(changes.to_row(run.id, change))

    def add_outputs(
        self, run: RunRecord, task: TaskKey, pushed: Mapping[str, str], updates: Sequence[AssetEvent], then: OnWritten
    ) -> None:
        """Adds the rows that user code gave, which the database may reject. That must fail only their task.

        So they are written first in the next commit, and `then` is told the result in time to add changes to it.
        """
        rows = [_of_task(run.id, task) | {"key": key, "value": each, "at": time.time()} for key, each in pushed.items()]
        events = [AssetEventRecord(each, time.time(), run.dag_id, run.run_id, task) for each in updates]
        self._new_outputs.append((partial(self._write_outputs, rows, events) if rows or events else None, then))

    def after_outputs(self, callback: Callable[[], object]) -> None:
        """For an event that must not overtake the results that have arrived before it."""
        self._new_outputs.append((None, lambda _: callback()))

    @property
    def holds_outputs(self) -> bool:
        return bool(self._new_outputs or self._outputs)

    def clear_xcoms(self, run: int, task: TaskKey) -> None:
        self._cleared.append(_of_task(run, task))

    def include(self, write: Callable[[], object]) -> None:
        """Any other write that belongs in the same transaction. If the commit fails, it is called again."""
        self._others.append(write)

    def after_commit(self, effect: Callable[[], object]) -> None:
        self._effects.append(effect)

    def commit(self) -> None:
        with self.committing():
            pass

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Commits when the block ends, and then runs the effects. If that raises, the batch stays whole for a retry."""
        with self._transaction:
            self._write_all_outputs()
            yield
            if any(self._writes):
                self.lock()
                self._write()
        for each in self._writes:
            each.clear()
        assert not (self._effects and self._db.in_transaction), "An outer transaction has not been committed yet."
        # An effect that adds a write makes the later effects wait for that too.
        while self._effects and not (self._new_outputs or any(self._writes)):
            self._effects.popleft()()

    def lock(self) -> None:
        """Inside `committing`: begins the transaction early, so that what the block reads still holds at the commit."""
        if not self._db.in_transaction:
            self._transaction.enter_context(self._db.transaction())

    def _write_all_outputs(self) -> None:
        for accepted in self._outputs:
            self.lock()
            accepted()
        while self._new_outputs:
            (write, then), rejection = self._new_outputs[0], None
            try:
                if write:
                    self.lock()
                    with self._db.savepoint():
                        write()
                    self._outputs.append(write)
            except Rejected as error:
                rejection = error
            self._new_outputs.popleft()
            then(rejection)

    def _write_outputs(self, rows: list[Row], events: list[AssetEventRecord]) -> None:
        if rows:
            self._db.execute_prepared(self._put_xcom, rows)
        for event in events:
            assets.add_event(self._db, event)

    def _write(self) -> None:
        states = [{"run": run.id} | {name: getattr(run, name) for name in _RUN_COLUMNS} for run in self._runs.values()]
        kept = [structs.asdict(task) | {"run": run} for (run, _), task in self._tasks.items() if task]
        gone = [_of_task(run, key) for (run, key), task in self._tasks.items() if not task]
        for statement, rows in (
            (self._update_run, states),
            (self._put_task, kept),
            (self._delete_task, gone),
            (self._add_change, self._changes),
            # After the outputs: those in the same batch as a launch or a clearing are from the try before.
            (self._delete_xcoms, self._cleared),
        ):
            if rows:
                self._db.execute_prepared(statement, rows)
        for write in self._others:
            write()


def _of_task(run: int, key: TaskKey) -> Row:
    return {"run": run, "task_id": key.task_id, "map_index": key.map_index}
