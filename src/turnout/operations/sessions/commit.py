"""Committing a session's changes, each through the operation that a command or a page would use."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from turnout.control import owners, submit
from turnout.core import events
from turnout.core.errors import NotFound, UserError
from turnout.core.limits import Pool
from turnout.core.records import SCHEDULER, RunRecord
from turnout.core.sql import RowChange
from turnout.core.states import FINISHED, RunState, TaskKey, TaskState
from turnout.core.task_requests import CommitChanges, PushXCom
from turnout.core.values import RETURN_KEY
from turnout.operations.actor import SESSION, Actor, UserRole
from turnout.operations.admin import connections, pools, variables
from turnout.operations.dags import pause
from turnout.operations.runs import clear_and_mark, delete
from turnout.operations.sessions.rules import WITH_ITS_RUN
from turnout.secrets.connections import ConnectionRecord
from turnout.secrets.files import VariableRecord
from turnout.store import changes as change_log
from turnout.store import runs, users, xcoms
from turnout.store.db.database import Database

T = TypeVar("T")

# Transactions are kept this small so that a scheduler never waits long for the database.
_ROWS_PER_TRANSACTION = 5000


def commit(db: Database, request: CommitChanges) -> None:
    """Checks the changes to runs, commits connections, Variables, pools and pauses atomically, then changes runs."""
    actor = Actor(request.user, UserRole.ADMIN, SESSION)
    history = _History(actor, db, request.own_run)
    steps = history.plan([change for change in request.changes if change.table not in _SETTINGS])
    if settings := [change for change in request.changes if change.table in _SETTINGS]:
        with db.transaction():
            for change in settings:
                _SETTINGS[change.table](actor, db, change)
    for step in steps:
        step()
    # The operations woke the scheduler too, but inside the transaction, when it could not yet see the changes.
    owners.wake(SCHEDULER)


def _change_connection(actor: Actor, db: Database, change: RowChange) -> None:
    (conn_id,) = change.key
    before = structs.asdict(connections.get(db, conn_id)) if change.verb == "update" else {}
    record = _converted(before | change.values, ConnectionRecord) if change.values else None
    if change.verb != "insert" and (not record or record.conn_id != conn_id):
        connections.delete(actor, db, conn_id)
    if record and before.get("conn_id") == record.conn_id:
        connections.put(actor, db, [record], overwrite=True)
    elif record:
        connections.add(actor, db, record)


def _change_variable(actor: Actor, db: Database, change: RowChange) -> None:
    (key,) = change.key
    record = variables.get(db, key) if change.verb == "update" else VariableRecord(key, "", None)
    if change.verb != "insert":
        variables.delete(actor, db, key)
    if change.verb != "delete":
        fields = {"key": record.key, "val": record.value, "description": record.description} | change.values
        record = _converted([fields["key"], fields["val"], fields["description"]], VariableRecord)
        variables.put(actor, db, [record], if_exists="fail")


def _change_pool(actor: Actor, db: Database, change: RowChange) -> None:
    (name,) = change.key
    before = structs.asdict(pools.get(db, name)) if change.verb == "update" else {}
    fields = before | change.values | {"name": change.values.get("pool", name)}
    if change.verb == "delete" or fields["name"] != name:
        pools.delete(actor, db, name)
    if change.verb != "delete":
        pool = _converted({column: value for column, value in fields.items() if value is not None}, Pool)
        pools.put(actor, db, [pool], overwrite=pool.name == before.get("name"))


def _change_dag(actor: Actor, db: Database, change: RowChange) -> None:
    pause.set_paused(actor, db, change.key[0], _converted(change.values["is_paused"], bool))


_SETTINGS = {
    "connection": _change_connection,
    "variable": _change_variable,
    "slot_pool": _change_pool,
    "dag": _change_dag,
}


def _converted(value: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"A value that the session has set is unfit: {error}.") from None


_Step = Callable[[], object]


class _History:
    """Turns changes to runs, task instances, XComs and log rows into steps that can be run."""

    def __init__(self, actor: Actor, db: Database, own_run: tuple[str, str] | None) -> None:
        self._actor, self._db, self._own_run = actor, db, own_run
        self._find_run = cache(partial(runs.get, db))

    def plan(self, changes: Sequence[RowChange]) -> list[_Step]:
        """Raises every error that can be found before anything is changed."""
        deleted = {change.key for change in changes if (change.verb, change.table) == ("delete", "dag_run")}
        to_delete = [run for key in deleted if (run := self._find_run(*key))]
        delete.refuse_if_under_way(to_delete)
        steps: list[_Step] = []
        # Other changes to a run that will be deleted, or to its rows, no longer matter.
        left = (change for change in changes if change.key[:2] not in deleted)
        for (verb, table), group in itertools.groupby(left, lambda change: (change.verb, change.table)):
            match verb, table:
                case "update", "dag_run":
                    steps += [step for change in group for step in self._update_run(change)]
                case "update", "task_instance":
                    steps += self._update_tasks(list(group))
                case _, "xcom":
                    steps += self._change_xcoms(verb, list(group))
                case _:
                    steps += self._delete_parts(table, list(group), {run.id for run in to_delete})
        delete_runs = partial(delete.delete_runs, self._actor, self._db)
        return [*steps, *self._in_batches(delete_runs, to_delete, delete.RUNS_PER_TRANSACTION)]

    def _run_named(self, dag_id: str, run_id: str) -> RunRecord:
        if not (run := self._find_run(dag_id, run_id)):
            raise NotFound(f"{dag_id} has no run {run_id}.")
        return run

    def _update_run(self, change: RowChange) -> Iterator[_Step]:
        run = self._run_named(*change.key[:2])
        if "note" in change.values:
            yield self._step(clear_and_mark.set_run_note, run, _converted(change.values["note"], str | None))  # type: ignore[arg-type]
        if "state" in change.values:
            yield self._step(clear_and_mark.mark_run, run, _converted(change.values["state"], RunState))

    def _update_tasks(self, changes: Sequence[RowChange]) -> Iterator[_Step]:
        """Tasks of one run that get the same state are changed in one request, so that no task starts in between."""
        keys: dict[tuple[Any, ...], list[TaskKey]] = defaultdict(list)
        for change in changes:
            run, key = self._run_named(*change.key[:2]), TaskKey(*change.key[2:])
            if "note" in change.values:
                yield self._step(clear_and_mark.set_task_notes, run, [key], str(change.values["note"] or ""))
            if "state" in change.values:
                keys[run.dag_id, run.run_id, change.values["state"]].append(key)
        for (dag_id, run_id, state), named in keys.items():
            run = self._run_named(dag_id, run_id)
            yield self._step(clear_and_mark.change_tasks, run, self._request(run, named, state), named)

    def _request(self, run: RunRecord, keys: Sequence[TaskKey], state: str | None) -> events.Clear | events.Mark:
        if state is None:
            return events.Clear(tuple(keys), self._actor.name)
        if state not in (endings := [each.value for each in TaskState if each in FINISHED]):
            raise UserError(
                f"Only the scheduler makes a task {state!r}. Code can set {', '.join(endings)}, or None, which clears "
                "the task so that it runs again."
            )
        # Marking tasks of an old run must start nothing. A callback's own run may have only just ended, so it goes on.
        goes_on = not run.state.finished or (run.dag_id, run.run_id) == self._own_run
        return events.Mark(tuple(keys), TaskState(state), self._actor.name, frees_downstream=goes_on)

    def _change_xcoms(self, verb: str, changes: Sequence[RowChange]) -> Iterator[_Step]:
        if verb == "delete":
            changes = [change for change in changes if self._find_run(*change.key[:2])]
        # Check the types: SQLite would store text as a map index, and the next reader would fail.
        named = [_converted(change.key, tuple[str, str, str, int, str]) for change in changes]
        keys = [(self._run_named(*each[:2]).id, TaskKey(*each[2:4]), each[4]) for each in named]
        if verb == "delete":
            yield from self._in_batches(partial(xcoms.delete, self._db), keys, _ROWS_PER_TRANSACTION)
        else:
            for (run_number, task, key), change in zip(keys, changes, strict=True):
                pushed = PushXCom(task, key, _json(change.values.get("value", "null")))
                yield partial(self._in_transaction, xcoms.push, self._db, run_number, pushed, time.time())
        for names in {change.key[:2] for change in changes if change.key[4] == RETURN_KEY}:
            # The run's owner caches return values. Any request empties that cache, so it is sent an empty one.
            if (run := self._find_run(*names)) and submit.holder_of(run):
                yield partial(submit.submit, self._db, run, events.Clear(()))

    def _delete_parts(self, table: str, changes: Sequence[RowChange], deleted_runs: set[int]) -> Iterator[_Step]:
        """Only audit log rows can be deleted by themselves. The other rows are deleted with their run."""
        if table == "task_instance":
            raise UserError(f"A task instance {WITH_ITS_RUN}")
        ids = [change.key[0] for change in changes]
        of_tasks = [each // 2 for each in ids if each % 2 == 0] if table == "log" else ids
        if change_log.runs_of(self._db, of_tasks) - deleted_runs:
            raise UserError(f"A task's entry in {table} {WITH_ITS_RUN}")
        actions = [each // 2 for each in ids if each % 2] if table == "log" else []
        return self._in_batches(partial(users.delete_actions, self._db), actions, _ROWS_PER_TRANSACTION)

    def _step(self, operation: Callable[..., object], *args: Any) -> _Step:
        return partial(operation, self._actor, self._db, *args)

    def _in_transaction(self, write: Callable[..., object], *args: Any) -> None:
        with self._db.transaction():
            write(*args)

    def _in_batches(self, write: Callable[[Sequence[T]], object], items: Sequence[T], size: int) -> Iterator[_Step]:
        def step(start: int) -> None:
            began = time.monotonic()
            self._in_transaction(write, items[start : start + size])
            if start + size < len(items):
                # SQLite keeps no queue for its lock. Without a gap, a scheduler that waits for it might never get it.
                time.sleep(time.monotonic() - began)

        return (partial(step, start) for start in range(0, len(items), size))


def _json(stored: object) -> str:
    try:
        msgspec.json.decode(str(stored))
    except msgspec.DecodeError:
        raise UserError("The value of an XCom must be JSON. Use XCom.set().") from None
    return str(stored)
