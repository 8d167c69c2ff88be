"""How many of each pool's slots are taken or asked for."""

from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

from turnout.core.limits import Pool
from turnout.core.states import TaskState
from turnout.store import page_queries, pools, versions
from turnout.store.db.database import Database


class PoolUsage(NamedTuple):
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
        """-1 for a pool without a limit."""
        return -1 if self.pool.slots < 0 else max(0, self.pool.slots - self.occupied)


def by_name(db: Database) -> dict[str, PoolUsage]:
    claims = cache(lambda version: {task.task_id: task.claim for task in versions.load(db, version).graph.tasks})
    slots: dict[str, Counter[TaskState]] = defaultdict(Counter)
    for (version_id, task_id), own, state, count in page_queries.tasks_under_way(db):
        if claim := own or claims(version_id).get(task_id):
            slots[claim.pool][state] += claim.slots * count
    states = TaskState.RUNNING, TaskState.QUEUED, TaskState.SCHEDULED, TaskState.DEFERRED
    return {name: PoolUsage(pool, *(slots[name][each] for each in states)) for name, pool in pools.by_name(db).items()}
