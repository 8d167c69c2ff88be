"""The changes that the scheduler has made since its last commit. They are stored together, or not at all."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from msgspec import structs
from sqlalchemy import Delete, Table, bindparam, select

from turnout.core.events import Step, TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey
from turnout.store import changes
from turnout.store.db.database import Database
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
        self._xcoms: list[Row] = []
        self._cleared: list[Row] = []
        self._others: list[Callable[[], object]] = []
        self._writes = (self._runs, self._tasks, self._changes, self._xcoms, self._cleared, self._others)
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

    def push_xcom(self, run: int, task: TaskKey, key: str, value: str, now: float) -> None:
        self._xcoms.append(_of_task(run, task) | {"key": key, "value": value, "at": now})

    @property
    def holds_xcoms(self) -> bool:
        return bool(self._xcoms)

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
            yield
            if any(self._writes):
                self.lock()
                self._write()
        for each in self._writes:
            each.clear()
        assert not (self._effects and self._db.in_transaction), "An outer transaction has not been committed yet."
        # An effect that adds a write makes the later effects wait for that too.
        while self._effects and not any(self._writes):
            self._effects.popleft()()

    def lock(self) -> None:
        """Inside `committing`: begins the transaction early, so that what the block reads still holds at the commit."""
        self._transaction.enter_context(self._db.transaction())

    def _write(self) -> None:
        states = [{"run": run.id} | {name: getattr(run, name) for name in _RUN_COLUMNS} for run in self._runs.values()]
        kept = [structs.asdict(task) | {"run": run} for (run, _), task in self._tasks.items() if task]
        gone = [_of_task(run, key) for (run, key), task in self._tasks.items() if not task]
        # A try's XComs are cleared at its launch, so any in the same batch are from the try before.
        for statement, rows in (
            (self._update_run, states),
            (self._put_task, kept),
            (self._delete_task, gone),
            (self._add_change, self._changes),
            (self._put_xcom, self._xcoms),
            (self._delete_xcoms, self._cleared),
        ):
            if rows:
                self._db.execute_prepared(statement, rows)
        for write in self._others:
            write()


def _of_task(run: int, key: TaskKey) -> Row:
    return {"run": run, "task_id": key.task_id, "map_index": key.map_index}
