"""Queries for pages. Their cost depends on what is shown or still running, never on the size of the history."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Select, Text, bindparam, func, select, type_coerce, union_all

from turnout.core.graph import Resources
from turnout.core.reasons import Decided
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskKey, TaskState
from turnout.store import changes
from turnout.store.db.database import Database
from turnout.store.db.upserts import upsert
from turnout.store.tables import (
    IS_FAILED_TASK,
    dag_files,
    dags,
    runs,
    task_notes,
    tasks,
    versions,
    xcoms,
)
from turnout.store.tables import changes as change_log

# Longer lists of ids are not worth sending: the database then reads nearly all rows of the runs anyway.
_MOST_NAMED = 500

_IS_OF_DAG = runs.c.dag_id == bindparam("dag_id")
_LATEST_FIRST = runs.c.logical_date.desc(), runs.c.id.desc()
_LATEST_RUNS = select(runs).where(_IS_OF_DAG).order_by(*_LATEST_FIRST).limit(bindparam("most"))
_FINGERPRINT = select(
    changes.NEWEST_ID.scalar_subquery(),
    select(func.max(dags.c.serial)).scalar_subquery(),
    select(func.max(dag_files.c.parsed_at)).scalar_subquery(),
)
_FINGERPRINT_OF_DAG = select(
    select(dags.c.serial).where(dags.c.dag_id == bindparam("dag_id")).scalar_subquery(),
    select(func.max(runs.c.id)).where(_IS_OF_DAG).scalar_subquery(),
)
_NEWEST_CHANGES = select(change_log.c.id, change_log.c.run).order_by(change_log.c.id.desc()).limit(500).subquery()
_RECENT_CHANGE = select(func.max(_NEWEST_CHANGES.c.id)).where(
    select(runs.c.dag_id).where(runs.c.id == _NEWEST_CHANGES.c.run).scalar_subquery() == bindparam("dag_id")
)
# A range, unlike "is not null", is looked up in the index of owners.
_HAS_OWNER = runs.c.owner > ""


class TaskCount(NamedTuple):
    """A count of one task's instances in one state. The times cover only instances that had a process."""

    run: int
    task_id: str
    state: TaskState
    instances: int
    started_at: float | None
    ended_at: float | None


class XComEntry(NamedTuple):
    key: str
    map_index: int
    at: float
    length: int
    # The value may be cut short. `length` is that of the whole.
    value: str


def fingerprint(db: Database) -> tuple[object, ...]:
    """Returns a value that changes whenever any state, DAG or file does."""
    return tuple(db.execute(_FINGERPRINT).one())


def fingerprint_of(db: Database, dag_id: str, run_ids: Collection[int]) -> tuple[object, ...]:
    """Returns a value that changes when the DAG or one of these runs does, or when the DAG has a new run."""
    return *db.execute(_FINGERPRINT_OF_DAG, {"dag_id": dag_id}).one(), *changes.newest_ids(db, run_ids)


def recent_change_of(db: Database, dag_id: str) -> int | None:
    """The id of the last change to any run of the DAG, however old the run, if the change is among the newest."""
    return db.execute(_RECENT_CHANGE, {"dag_id": dag_id}).scalar()


def latest_runs(db: Database, dag_id: str, most: int) -> list[RunRecord]:
    """The DAG's runs with the latest logical dates, latest first."""
    return [RunRecord(**row) for row in db.execute(_LATEST_RUNS, {"dag_id": dag_id, "most": most}).mappings()]


def latest_runs_of_each(db: Database, dag_ids: Sequence[str], most: int) -> dict[str, list[RunRecord]]:
    """As `latest_runs`, in one query."""
    found: dict[str, list[RunRecord]] = {dag_id: [] for dag_id in dag_ids}
    names = {f"dag_{number}": dag_id for number, dag_id in enumerate(dag_ids)}
    for row in db.execute(_latest_runs_of(len(names), most), names).mappings() if names else ():
        found[row["dag_id"]].append(RunRecord(**row))
    return found


@lru_cache(maxsize=64)
def _latest_runs_of(count: int, most: int) -> Select[Any]:
    of_one = select(runs).order_by(*_LATEST_FIRST).limit(most)
    parts = (of_one.where(runs.c.dag_id == bindparam(f"dag_{number}")).subquery().select() for number in range(count))
    together = union_all(*parts).subquery()
    return select(together).order_by(together.c.logical_date.desc(), together.c.id.desc())


def last_states(db: Database) -> dict[str, RunState]:
    """The state of the latest run of each DAG in the DAGs folder."""
    other = runs.alias()
    latest = select(func.max(other.c.id)).where(other.c.dag_id == dags.c.dag_id).scalar_subquery()
    query = select(runs.c.dag_id, runs.c.state).where(runs.c.id.in_(select(latest).where(dags.c.is_active)))
    return {row.dag_id: row.state for row in db.execute(query)}


def digests(db: Database, version_ids: Collection[int]) -> dict[int, str]:
    """The digest of each version. Caches use it as their key, since an id may come to mean another version."""
    query = select(versions.c.id, versions.c.digest).where(versions.c.id.in_(version_ids))
    return {row.id: row.digest for row in db.execute(query)}


def current_digests(db: Database) -> dict[int, str]:
    query = select(versions.c.id, versions.c.digest).join(dags).where(dags.c.is_active)
    return {row.id: row.digest for row in db.execute(query)}


def version_made_at(db: Database, version_id: int) -> float:
    return float(db.execute(select(versions.c.created_at).where(versions.c.id == version_id)).scalar_one())


def last_end_in(db: Database, backfill_id: int) -> float | None:
    return db.execute(select(func.max(runs.c.ended_at)).where(runs.c.backfill_id == backfill_id)).scalar()


def task_counts(db: Database, run_ids: Collection[int], task_ids: Collection[str]) -> Iterator[TaskCount]:
    """With many `task_ids`, the result includes the runs' other tasks too."""
    keys = tasks.c.run, tasks.c.task_id, tasks.c.state
    ran = tasks.c.launch > 0
    times = func.min(tasks.c.started_at).filter(ran), func.max(tasks.c.ended_at).filter(ran)
    query = select(*keys, func.count(), *times).where(tasks.c.run.in_(run_ids)).group_by(*keys)
    if len(task_ids) <= _MOST_NAMED:
        query = query.where(tasks.c.task_id.in_(task_ids))
    return (TaskCount(*row) for row in db.execute(query).all())


def failed_tasks(db: Database, run_ids: Collection[int]) -> list[tuple[int, str]]:
    """Each task that failed in one of these runs, with the run."""
    query = select(tasks.c.run, tasks.c.task_id).distinct().where(tasks.c.run.in_(run_ids), IS_FAILED_TASK)
    return [(run, task_id) for run, task_id in db.execute(query.where(tasks.c.state == TaskState.FAILED))]


def decisions(db: Database, run_ids: Collection[int], task_ids: Sequence[str]) -> dict[tuple[int, str], Decided]:
    """What branches and short circuits returned, by run and task."""
    query = select(tasks.c.run, tasks.c.task_id, tasks.c.reason).where(tasks.c.run.in_(run_ids))
    query = query.where(tasks.c.task_id.in_(task_ids), type_coerce(tasks.c.reason, Text).contains("Decided"))
    return {(row.run, row.task_id): row.reason for row in db.execute(query) if isinstance(row.reason, Decided)}


def runs_under_way(db: Database) -> list[tuple[str, RunState, int]]:
    query = select(runs.c.owner, runs.c.state, runs.c.dag_id, func.count()).where(_HAS_OWNER)
    rows = db.execute(query.group_by(runs.c.owner, runs.c.state, runs.c.dag_id))
    return [(dag_id, state, count) for _, state, dag_id, count in rows if not state.finished]


def tasks_under_way(db: Database) -> list[tuple[tuple[int, str], Resources | None, TaskState, int]]:
    """Counts the unfinished tasks that are past PENDING, by version and task, the try's resources, and state."""
    keys = runs.c.version_id, tasks.c.task_id, tasks.c.claim, tasks.c.state
    begun = [state for state in TaskState if not state.finished and state is not TaskState.PENDING]
    query = select(*keys, func.count()).join_from(runs, tasks).where(tasks.c.state.in_(begun)).group_by(*keys)
    rows = db.execute(query.where(runs.c.id.in_(select(runs.c.id).where(_HAS_OWNER))))
    return [((version, task_id), resources, state, count) for version, task_id, resources, state, count in rows]


def xcom_entries(
    db: Database, run: int, task_id: str, map_index: int | None, key: str | None = None, most: int | None = None
) -> list[XComEntry]:
    """`most` cuts each value short, to that many characters."""
    value = xcoms.c.value if most is None else func.substr(xcoms.c.value, 1, most)
    query = select(xcoms.c.key, xcoms.c.map_index, xcoms.c.at, func.length(xcoms.c.value), value)
    query = query.where(xcoms.c.run == run, xcoms.c.task_id == task_id).order_by(xcoms.c.map_index, xcoms.c.key)
    if map_index is not None:
        query = query.where(xcoms.c.map_index == map_index)
    return [XComEntry(*row) for row in db.execute(query if key is None else query.where(xcoms.c.key == key))]


def notes(db: Database, run: int) -> dict[TaskKey, str]:
    rows = db.execute(select(task_notes).where(task_notes.c.run == run))
    return {TaskKey(row.task_id, row.map_index): row.note for row in rows}


def set_notes(db: Database, run: int, keys: Collection[TaskKey], note: str) -> None:
    if keys:
        with db.transaction():
            db.execute(upsert(task_notes), [{"run": run, "note": note} | key._asdict() for key in keys])
