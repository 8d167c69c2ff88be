"""Listing and changing pools. Each change is atomic, and takes effect on waiting tasks at once."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from turnout.control import owners
from turnout.core import errors
from turnout.core.errors import UserError, did_you_mean, listing
from turnout.core.graph import DEFAULT_POOL
from turnout.core.limits import Pool
from turnout.core.records import SCHEDULER
from turnout.core.states import TaskState
from turnout.operations.actor import Actor
from turnout.operations.admin import differences, names
from turnout.secrets import files
from turnout.store import pools, stamps
from turnout.store.across import under_way
from turnout.store.across.under_way import TaskGroup
from turnout.store.db.database import Database

_MOST_SLOTS = 2**31 - 1
_FIELDS = ("slots", "description", "include_deferred", "team_name")


class PoolUsage(NamedTuple):
    """How many of a pool's slots belong to tasks in each state."""

    pool: Pool
    running: int
    queued: int
    scheduled: int
    deferred: int

    @property
    def occupied(self) -> int:
        return self.running + self.queued + self.deferred * self.pool.include_deferred

    @property
    def open(self) -> int:
        """The number of free slots, or -1 for a pool without a limit."""
        return -1 if self.pool.slots < 0 else max(0, self.pool.slots - self.occupied)


def usage_by_name(db: Database, groups: Iterable[TaskGroup] | None = None) -> dict[str, PoolUsage]:
    """`groups` are the tasks under way, if the caller has read them."""
    slots: dict[str, Counter[TaskState]] = defaultdict(Counter)
    if groups is None or db.visible:
        # A pool's slots are shared, so those that hidden DAGs hold are not free.
        with db.showing_all():
            groups = under_way.task_groups(db)
    for group in groups:
        slots[group.pool][group.state] += group.slots * group.size
    states = TaskState.RUNNING, TaskState.QUEUED, TaskState.SCHEDULED, TaskState.DEFERRED
    return {name: PoolUsage(pool, *(slots[name][each] for each in states)) for name, pool in pools.by_name(db).items()}


def everything(db: Database) -> list[Pool]:
    return list(pools.by_name(db).values())


def get(db: Database, name: str) -> Pool:
    if name not in (known := pools.by_name(db)):
        raise errors.NotFound(f"Pool {name} does not exist.{did_you_mean(name, known)}")
    return known[name]


def put(actor: Actor, db: Database, changed: Collection[Pool], *, overwrite: bool = True) -> None:
    for pool in changed:
        names.check(pool.name, "pool")
        names.check_texts([pool.description], f"The description of the pool {pool.name}")
        if not -1 <= pool.slots <= _MOST_SLOTS:
            raise UserError(f"The pool {pool.name} cannot have {pool.slots} slots. Give 0 or more, or -1 for no limit.")
    with db.transaction():
        for pool in changed:
            if (old := pools.by_name(db).get(pool.name)) and not overwrite:
                raise errors.AlreadyExists(f"Pool {pool.name} already exists.")
            pools.put(db, pool)
            details = differences.between(old, pool, settings_of)
            actor.audit(db, f"{'changed' if old else 'added'} the pool {pool.name}", details=details)
    owners.wake(SCHEDULER)


def stamp(db: Database, name: str) -> str:
    return stamps.of(pools.by_name(db).get(name))


def edit(actor: Actor, db: Database, name: str, changes: Mapping[str, Any], seen: str | None = None) -> None:
    """`seen` is the pool's stamp from when it was shown."""
    with db.transaction():
        stored = get(db, name)
        stamps.require(seen, stamp(db, name), f"The pool {name}")
        put(actor, db, [msgspec.structs.replace(stored, **changes)])
    # put() woke the scheduler before it could see the change.
    owners.wake(SCHEDULER)


def warning_on_deletion(db: Database, name: str) -> str | None:
    """None if no task uses the pool, and none would."""
    groups = [group for group in under_way.task_groups(db) if group.pool == name]
    dag_ids = sorted({*under_way.dags_using_pool(db, name), *(group.dag_id for group in groups)})
    if not dag_ids or name == DEFAULT_POOL:
        return None
    waiting = sum(group.size for group in groups if group.state is TaskState.SCHEDULED)
    now = f" It has {sum(group.size for group in groups) - waiting:,} begun and {waiting:,} waiting." * bool(groups)
    return f"Tasks of {listing(dag_ids)} use the pool {name}.{now} Without it, none starts until it is made again."


def delete(actor: Actor, db: Database, name: str, seen: str | None = None) -> None:
    if name == DEFAULT_POOL:
        raise UserError(f"{DEFAULT_POOL} cannot be deleted, since every task without a pool is in it.")
    with db.transaction():
        stamps.require(seen, stamps.of(old := get(db, name)), f"The pool {name}")
        pools.delete(db, name)
        actor.audit(db, f"deleted the pool {name}", details=differences.between(old, None, settings_of))
    owners.wake(SCHEDULER)


def read(path: Path) -> list[Pool]:
    return list(files.read(path, "pool", _pool, text_depth=2).values())


def exported(listed: Collection[Pool]) -> str:
    return json.dumps({pool.name: settings_of(pool) for pool in listed}, indent=4, sort_keys=True)


def settings_of(pool: Pool) -> dict[str, Any]:
    return {"slots": pool.slots, "description": pool.description, "include_deferred": pool.include_deferred}


def _pool(name: str, fields: Any) -> Pool:
    if not isinstance(fields, dict):
        raise UserError('It must be an object, such as {"slots": 4, "description": ""}.')
    for field in fields:
        if field not in _FIELDS:
            raise UserError(f"A pool has no field {field!r}.{did_you_mean(field, _FIELDS)}")
    given = {field: value for field, value in fields.items() if value is not None}
    try:
        # The conversion is not strict, so that it accepts "4" and "False", which `pools list` prints.
        return msgspec.convert(given | {"name": name}, Pool, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{error}.") from None
