"""Whether the concurrency limits let a task start. The scheduler and `why` both use this."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct

from turnout.core.graph import DEFAULT_POOL, Graph, TaskSpec


class Pool(Struct, frozen=True):
    """A pool with -1 slots has no limit."""

    name: str
    slots: int
    description: str = ""
    include_deferred: bool = False


class Limit(NamedTuple):
    """A limit that is reached, by the name of its setting. A pool that does not exist has the size None."""

    name: str
    size: int | None
    pool: str | None = None


class Share(Struct, frozen=True):
    """One scheduler's use of the limits that all schedulers share. The keys are scopes, as in Usage."""

    held: dict[str, int] = {}
    # For each scope, the time since which the scheduler has had a task waiting for a slot.
    wanted: dict[str, float] = {}


class Usage:
    """Counts the slots that running and deferred tasks hold, by scope. `run` is any id that tells runs apart.

    A scope that is a string, such as "pool etl", spans all schedulers. Any other counts within this scheduler.
    """

    def __init__(self, parallelism: int, pools: Mapping[str, Pool], *, strict_pools: bool = True) -> None:
        self.pools = pools
        self._parallelism = parallelism
        self._strict_pools = strict_pools
        self._held: Counter[object] = Counter()
        self._wanted: dict[str, float] = {}
        self.begin_round([], 0.0)

    def begin_round(self, others: Iterable[Share], now: float) -> None:
        """Call it before testing the ready tasks. The other schedulers' shares must not change during the round."""
        self._now, self._wanted_before, self._wanted = now, self._wanted, {}
        self._held_elsewhere: Counter[str] = Counter()
        self._wanted_elsewhere: dict[str, float] = {}
        for share in others:
            self._held_elsewhere.update(share.held)
            for scope, since in share.wanted.items():
                self._wanted_elsewhere[scope] = min(since, self._wanted_elsewhere.get(scope, since))

    @property
    def share(self) -> Share:
        return Share({scope: held for scope, held in self._held.items() if isinstance(scope, str)}, dict(self._wanted))

    def add(self, graph: Graph, run: int, task: TaskSpec, count: int = 1, *, deferred: bool = False) -> None:
        """Takes the task's slots or, with a count of -1, releases them."""
        needs = task.claim
        if deferred:
            holdings: dict[object, int] = {f"deferred {needs.pool}": needs.slots}
        else:
            scopes = (None, run, f"dag {graph.dag_id}", (run, task.task_id), f"task {graph.dag_id} {task.task_id}")
            holdings = dict.fromkeys(scopes, 1) | {f"pool {needs.pool}": needs.slots}
        for scope, amount in holdings.items():
            self._held[scope] += amount * count
            if not self._held[scope]:
                del self._held[scope]
            if count > 0 and isinstance(scope, str):
                self._wanted_before.pop(scope, None)

    def set_aside(self, task: TaskSpec, count: int) -> None:
        """Lets other DAGs use the task's place under `parallelism` and in the default pool. -1 takes it back."""
        self._held[None] -= count
        if task.claim.pool == DEFAULT_POOL:
            self._held[f"pool {DEFAULT_POOL}"] -= count * task.claim.slots

    def limit_on_run(self, graph: Graph, run: int) -> Limit | None:
        """Returns a limit that blocks every task of the run, if one is reached."""
        if 0 < self._parallelism <= self._held[None]:
            return Limit("parallelism", self._parallelism)
        # Airflow 2 counts over all runs of the DAG, and Airflow 3 within each.
        most = graph.max_active_tasks
        if self._is_full(f"dag {graph.dag_id}", most) if graph.dialect == 2 else self._held[run] >= most:
            return Limit("max_active_tasks", most)
        return None

    def limit_on_task(self, graph: Graph, run: int, task: TaskSpec) -> Limit | None:
        needs, pool = task.claim, self.pools.get(task.claim.pool)
        if not pool and self._strict_pools:
            return Limit("pool", None, needs.pool)
        if pool and pool.slots >= 0:
            room = pool.slots - (self._taken(f"deferred {pool.name}") if pool.include_deferred else 0)
            if self._is_full(f"pool {pool.name}", room, needs.slots):
                return Limit("pool", pool.slots, pool.name)
        if needs.most_per_dag is not None and self._is_full(f"task {graph.dag_id} {task.task_id}", needs.most_per_dag):
            return Limit("max_active_tis_per_dag", needs.most_per_dag)
        if needs.most_per_run is not None and self._held[run, task.task_id] >= needs.most_per_run:
            return Limit("max_active_tis_per_dagrun", needs.most_per_run)
        return None

    def _taken(self, scope: str) -> int:
        return self._held[scope] + self._held_elsewhere[scope]

    def _is_full(self, scope: str, size: int, needed: int = 1) -> bool:
        """Reserves a slot for a scheduler that has waited longer. Otherwise the one that frees a slot keeps it."""
        since = self._wanted_before.get(scope, self._now)
        reserved = self._wanted_elsewhere.get(scope, math.inf) < since
        is_full = self._taken(scope) + reserved + needed > size
        if is_full and needed <= size:
            self._wanted[scope] = since
        return is_full
