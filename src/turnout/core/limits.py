"""Whether there is room for a task to start. The scheduler and `why` both ask here."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct

from turnout.core.graph import Graph, TaskSpec


class Pool(Struct, frozen=True):
    """With -1 slots there is no limit."""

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
    """One scheduler's part in the limits that hold across all of them, by scope."""

    held: dict[str, int] = {}
    # Since when it has had a task waiting for room there.
    wanted: dict[str, float] = {}


class Usage:
    """What the running and the deferred tasks hold. `run` is any id that tells runs apart.

    A scope that is a string spans all schedulers. The others are within one.
    """

    def __init__(self, parallelism: int, pools: Mapping[str, Pool], *, strict_pools: bool = True) -> None:
        self.pools = pools
        self._parallelism = parallelism
        self._strict_pools = strict_pools
        self._held: Counter[object] = Counter()
        self._wanted: dict[str, float] = {}
        self.begin_round([], 0.0)

    def begin_round(self, others: Iterable[Share], now: float) -> None:
        """The limits are about to be asked of every task that is ready, with the others standing still."""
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
        """A count of -1 gives back."""
        claim = task.claim
        if deferred:
            holdings: dict[object, int] = {f"deferred {claim.pool}": claim.slots}
        else:
            scopes = (None, run, f"dag {graph.dag_id}", (run, task.task_id), f"task {graph.dag_id} {task.task_id}")
            holdings = dict.fromkeys(scopes, 1) | {f"pool {claim.pool}": claim.slots}
        for scope, amount in holdings.items():
            self._held[scope] += amount * count
            if not self._held[scope]:
                del self._held[scope]
            if count > 0 and isinstance(scope, str):
                self._wanted_before.pop(scope, None)

    def limit_on_run(self, graph: Graph, run: int) -> Limit | None:
        """A limit that holds every task of the run."""
        if 0 < self._parallelism <= self._held[None]:
            return Limit("parallelism", self._parallelism)
        # Airflow 2 counts over all runs of the DAG, and Airflow 3 within each.
        most = graph.max_active_tasks
        if self._is_full(f"dag {graph.dag_id}", most) if graph.dialect == 2 else self._held[run] >= most:
            return Limit("max_active_tasks", most)
        return None

    def limit_on_task(self, graph: Graph, run: int, task: TaskSpec) -> Limit | None:
        claim, pool = task.claim, self.pools.get(task.claim.pool)
        if not pool and self._strict_pools:
            return Limit("pool", None, claim.pool)
        if pool and pool.slots >= 0:
            room = pool.slots - (self._taken(f"deferred {pool.name}") if pool.include_deferred else 0)
            if self._is_full(f"pool {pool.name}", room, claim.slots):
                return Limit("pool", pool.slots, pool.name)
        if claim.most_per_dag is not None and self._is_full(f"task {graph.dag_id} {task.task_id}", claim.most_per_dag):
            return Limit("max_active_tis_per_dag", claim.most_per_dag)
        if claim.most_per_run is not None and self._held[run, task.task_id] >= claim.most_per_run:
            return Limit("max_active_tis_per_dagrun", claim.most_per_run)
        return None

    def _taken(self, scope: str) -> int:
        return self._held[scope] + self._held_elsewhere[scope]

    def _is_full(self, scope: str, size: int, needed: int = 1) -> bool:
        """A slot is left for a scheduler that has waited longer, or whoever frees one would always take it again."""
        since = self._wanted_before.get(scope, self._now)
        reserved = self._wanted_elsewhere.get(scope, math.inf) < since
        is_full = self._taken(scope) + reserved + needed > size
        if is_full and needed <= size:
            self._wanted[scope] = since
        return is_full
