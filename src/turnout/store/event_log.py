"""The event log: what users have done, and how tasks have changed state, as one list.

Even ids are changes of state, and odd ids are actions, as in the view `log` that DAG code can query.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Double, Integer, Select, Subquery, Text, case, cast, func, null, select, true

from turnout.core.reasons import Reason
from turnout.core.states import FINISHED, TaskState
from turnout.store import searches
from turnout.store.changes import NEWEST_ID
from turnout.store.db.database import Database
from turnout.store.searches import Search
from turnout.store.tables import actions, changes, dags, runs

# Changes of state have an index only by run, since each index would slow every task. So a search reads only those of
# the latest runs that it names or, if it names no DAG and no run, the latest changes.
MOST_RUNS = 100
MOST_CHANGES = 20_000

_STATES = sorted({*FINISHED, TaskState.RUNNING, TaskState.UP_FOR_RETRY, TaskState.DEFERRED, TaskState.AWAITING_INPUT})
# The event of an action is the first whose pattern its words match.
_EVENTS = {
    "triggered %": "trigger",
    "cleared %": "clear",
    "marked %": "mark",
    "answered %": "answer",
    "paused the DAG": "paused",
    "unpaused the DAG": "paused",
    "deleted the run": "delete",
    "deleted every run": "delete",
    "changed the run's note": "note",
    "changed the note of a task": "note",
    "posted an event %": "asset",
    "deleted the queued events %": "asset",
    "changed the password of %": "user",
    "cleaned the database": "db",
    "rotated the encryption key": "db",
    "added the token %": "token",
    "revoked the token %": "token",
    **{f"%ed the {noun} %": noun.lower() for noun in ("Variable", "connection", "pool", "user", "role", "backfill")},
}
OF_ACTIONS = sorted(set(_EVENTS.values()))
EVENT_OF_ACTION = case(
    *((actions.c.what.like(pattern), name) for pattern, name in _EVENTS.items()), else_=actions.c.what
)


class LogEntry(NamedTuple):
    """An action has an owner and words, and a change of state has a task and a reason."""

    id: int
    at: float
    event: str
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int | None
    try_number: int | None
    logical_date: float | None
    reason: Reason | None
    owner: str | None
    what: str | None


def find(db: Database, search: Search, excluded: Collection[str] = ()) -> tuple[list[LogEntry], int]:
    """Returns a page, and the total count. The fields are those of LogEntry. `excluded` are events to leave out."""
    log = _log(_within_reach(db, search), true())
    fields: dict[str, ColumnElement[Any]] = dict(log.c.items())
    query = select(log).where(*searches.criteria(search, fields), log.c.event.not_in(excluded))
    total = db.execute(select(func.count()).select_from(query.subquery())).scalar_one()
    return [LogEntry(*row) for row in db.execute(searches.paged(query, search, fields, [log.c.id]))], total


def get(db: Database, entry_id: int) -> LogEntry | None:
    log = _log(changes.c.id == entry_id // 2, actions.c.id == entry_id // 2)
    row = db.execute(select(log).where(log.c.id == entry_id)).first()
    return LogEntry(*row) if row else None


def _within_reach(db: Database, search: Search) -> ColumnElement[bool]:
    named = {field: value for field, comparison, value in search.conditions if comparison == "in"}
    if not named.keys() & {"dag_id", "run_id"}:
        return changes.c.id > (db.execute(NEWEST_ID).scalar() or 0) - MOST_CHANGES
    latest: Select[int] = select(runs.c.id).where(runs.c.dag_id.in_(named.get("dag_id", select(dags.c.dag_id))))
    if "run_id" in named:
        latest = latest.where(runs.c.run_id.in_(named["run_id"]))
    else:
        ends = [value for field, comparison, value in search.conditions if field == "at" and comparison[:2] == "lt"]
        latest = latest.where(*(runs.c.started_at <= end for end in ends), runs.c.started_at.is_not(None))
        latest = latest.order_by(runs.c.started_at.desc())
    return changes.c.run.in_(db.execute(latest.limit(MOST_RUNS)).scalars().all())


def _log(of_changes: ColumnElement[bool], of_actions: ColumnElement[bool]) -> Subquery:
    no_text, no_number = cast(null(), Text), cast(null(), Integer)
    change, action = changes.c, actions.c
    of_tasks = select(
        *((change.id * 2).label("id"), change.at, change.state.label("event"), runs.c.dag_id, runs.c.run_id),
        *(change.task_id, change.map_index, change.try_number, runs.c.logical_date, change.reason),
        *(no_text.label("owner"), no_text.label("what")),
    )
    of_tasks = of_tasks.join(runs).where(of_changes, change.task_id.is_not(None), change.state.in_(_STATES))
    of_users = select(
        *(action.id * 2 + 1, action.at, EVENT_OF_ACTION, action.dag_id, action.run_id),
        *(no_text.label("task_id"), no_number.label("map_index"), no_number.label("try_number")),
        *(cast(null(), Double), no_text.label("reason"), action.user, action.what),
    )
    return of_tasks.union_all(of_users.where(of_actions)).subquery()
