"""The changes that the scheduler has made since its last commit. They are stored together, or not at all."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from msgspec import structs
from sqlalchemy import Delete, Table, bindparam, select

from turnout import settings
from turnout.core.assets import AssetEvent, AssetEventRecord
from turnout.core.events import Step, TaskInstanceRecord
from turnout.core.reasons import Stopping
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey
from turnout.store import assets, changes
from turnout.store.db.database import Database, Rejected
from turnout.store.db.upserts import upsert
from turnout.store.tables import index_names, rendered_fields, runs, tasks, xcoms
from turnout.store.task_data import discarded_xcoms, questions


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

# The fields of the runs that are `kept` or more behind one that has ended. More than the first of them are looked at,
# since runs do not end in order.
_OLDER_RUNS = select(runs.c.id).where(runs.c.dag_id == bindparam("dag_id"), runs.c.id <= bindparam("run"))
_DELETE_OLD_FIELDS = rendered_fields.delete().where(
    rendered_fields.c.run.in_(_OLDER_RUNS.order_by(runs.c.id.desc()).offset(bindparam("kept")).limit(64))
)

Row = dict[str, Any]


class WriteBatch:
    """Rows to write, and effects such as launches. Only a commit runs the effects, so none follows a lost change."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._update_run = db.prepare(runs.update().where(runs.c.id == bindparam("run")), _RUN_COLUMNS)
        self._put_task, self._delete_task = db.prepare(upsert(tasks)), db.prepare(_delete_of_task(tasks))
        self._put_xcom, self._delete_xcoms = db.prepare(_PUT_XCOM), db.prepare(_delete_of_task(xcoms))
        self._keep_discarded = db.prepare(discarded_xcoms.KEEP) if settings.xcom_backend() else None
        self._add_change = db.prepare(changes.INSERT, changes.INSERTED_COLUMNS)
        self._put_fields, self._put_name = db.prepare(upsert(rendered_fields)), db.prepare(upsert(index_names))
        self._delete_rendered = [db.prepare(_delete_of_task(table)) for table in (rendered_fields, index_names)]
        self._delete_old_fields = db.prepare(_DELETE_OLD_FIELDS)
        self._runs_with_fields = settings.integer("core", "num_dag_runs_to_retain_rendered_fields")
        self._runs: dict[int, RunRecord] = {}
        # None for a task instance that is to be deleted.
        self._tasks: dict[tuple[int, TaskKey], TaskInstanceRecord | None] = {}
        self._changes: list[Row] = []
        self._cleared: list[Row] = []
        self._fields: list[Row] = []
        self._names: list[Row] = []
        # The tasks whose rendered fields and names are to be deleted.
        self._unrendered: list[Row] = []
        self._steps: deque[Callable[[], object]] = deque()
        # Outputs that the database has accepted. They are written again if the commit fails.
        self._outputs: list[Callable[[], object]] = []
        self._others: list[Callable[[], object]] = []
        rendered = self._fields, self._names, self._unrendered
        self._writes = (self._runs, self._tasks, self._changes, self._outputs, self._cleared, self._others, *rendered)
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
            self._unrendered.append(_of_task(run.id, key))
        for asked in step.questions:
            self.include(partial(questions.put, self._db, run.id, asked))
        if step.version_id:
            run.version_id, self._runs[run.id] = step.version_id, run
        for change in step.changes:
            if isinstance(change.state, RunState):
                if not (change.state.finished or isinstance(change.reason, Stopping)):
                    run.started_at = change.at if change.state is RunState.RUNNING else None
                run.state, run.reason = change.state, change.reason
                run.ended_at = change.at if change.state.finished else None
                self._runs[run.id] = run
            self._changes.append(changes.to_row(run, change))

    def before_commit(self, step: Callable[[], object]) -> None:
        """Steps run in order when the next commit begins, and may add to it. One that finds no database runs again."""
        self._steps.append(step)

    def write_outputs(
        self, run: RunRecord, task: TaskKey, pushed: Mapping[str, str], updates: Sequence[AssetEvent] = ()
    ) -> Rejected | None:
        """In a step, writes the rows that user code gave. If the database rejects one, none of them is kept."""
        rows = [_of_task(run.id, task) | {"key": key, "value": each, "at": time.time()} for key, each in pushed.items()]
        events = [AssetEventRecord(each, time.time(), run.dag_id, run.run_id, task) for each in updates]

        def write() -> None:
            self.lock()
            with self._db.savepoint():
                self._db.execute_prepared(self._put_xcom, rows)
                for event in events:
                    assets.add_event(self._db, event)

        if rows or events:
            try:
                write()
            except Rejected as rejection:
                return rejection
            self._outputs.append(write)
        return None

    def write_rendered(self, run: int, task: TaskInstanceRecord, fields: str | None, name: str | None) -> None:
        if fields:
            self._fields.append(_of_task(run, task.key) | {"try_number": task.try_number, "fields": fields})
        if name:
            self._names.append(_of_task(run, task.key) | {"name": name})

    @property
    def may_hold_xcoms(self) -> bool:
        return bool(self._steps or self._outputs)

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
            for write_again in self._outputs:
                write_again()
            while self._steps:
                self._steps[0]()
                self._steps.popleft()
            yield
            if any(self._writes):
                self.lock()
                self._write()
        for each in self._writes:
            each.clear()
        assert not (self._effects and self._db.in_transaction), "An outer transaction has not been committed yet."
        # An effect that adds a write makes the later effects wait for that too.
        while self._effects and not (self._steps or any(self._writes)):
            self._effects.popleft()()

    def lock(self) -> None:
        """Inside `committing`: begins the transaction early, so that what the block reads still holds at the commit."""
        if not self._db.in_transaction:
            self._transaction.enter_context(self._db.transaction())

    def _write(self) -> None:
        states = [{"run": run.id} | {name: getattr(run, name) for name in _RUN_COLUMNS} for run in self._runs.values()]
        kept = [structs.asdict(task) | {"run": run} for (run, _), task in self._tasks.items() if task]
        gone = [_of_task(run, key) for (run, key), task in self._tasks.items() if not task]
        ended = [
            {"dag_id": run.dag_id, "run": run.id, "kept": self._runs_with_fields}
            for run in self._runs.values()
            if run.state.finished and self._runs_with_fields > 0
        ]
        for statement, rows in (
            (self._update_run, states),
            (self._put_task, kept),
            (self._delete_task, gone),
            (self._add_change, self._changes),
            (self._keep_discarded, self._cleared),
            # A try pushes only after its launch is committed, so this deletes only what earlier tries pushed.
            (self._delete_xcoms, self._cleared),
            (self._put_fields, self._fields),
            (self._put_name, self._names),
            *((statement, self._unrendered) for statement in self._delete_rendered),
            (self._delete_old_fields, ended),
        ):
            if statement and rows:
                self._db.execute_prepared(statement, rows)
        for write in self._others:
            write()


def _of_task(run: int, key: TaskKey) -> Row:
    return {"run": run, "task_id": key.task_id, "map_index": key.map_index}
