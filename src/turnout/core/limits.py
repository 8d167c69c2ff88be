"""Whether there is room for a task to start. The scheduler and `why` both ask here."""

from collections import Counter
from collections.abc import Mapping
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


class Usage:
    """What the running and the deferred tasks hold. `run` is any id that tells runs apart."""

    def __init__(self, parallelism: int, pools: Mapping[str, Pool], *, strict_pools: bool = True) -> None:
        self.pools = pools
        self._parallelism = parallelism
        self._strict_pools = strict_pools
        self._held: Counter[object] = Counter()

    def add(self, graph: Graph, run: int, task: TaskSpec, count: int = 1, *, deferred: bool = False) -> None:
        """A count of -1 gives back."""
        claim = task.claim
        if deferred:
            holdings: dict[object, int] = {("deferred", claim.pool): claim.slots}
        else:
            scopes = (None, run, graph.dag_id, (run, task.task_id), ("task", graph.dag_id, task.task_id))
            holdings = dict.fromkeys(scopes, 1) | {("pool", claim.pool): claim.slots}
        for scope, amount in holdings.items():
            self._held[scope] += amount * count
            if not self._held[scope]:
                del self._held[scope]

    def limit_on_run(self, graph: Graph, run: int) -> Limit | None:
        """A limit that holds every task of the run."""
        # Airflow 2 counts over all runs of the DAG, and Airflow 3 within each.
        if self._held[graph.dag_id if graph.dialect == 2 else run] >= graph.max_active_tasks:
            return Limit("max_active_tasks", graph.max_active_tasks)
        if 0 < self._parallelism <= self._held[None]:
            return Limit("parallelism", self._parallelism)
        return None

    def limit_on_task(self, graph: Graph, run: int, task: TaskSpec) -> Limit | None:
        claim, pool = task.claim, self.pools.get(task.claim.pool)
        if not pool and self._strict_pools:
            return Limit("pool", None, claim.pool)
        if pool and pool.slots >= 0:
            taken = self._held["pool", pool.name] + pool.include_deferred * self._held["deferred", pool.name]
            if taken + claim.slots > pool.slots:
                return Limit("pool", pool.slots, pool.name)
        if claim.most_per_dag is not None and self._held["task", graph.dag_id, task.task_id] >= claim.most_per_dag:
            return Limit("max_active_tis_per_dag", claim.most_per_dag)
        if claim.most_per_run is not None and self._held[run, task.task_id] >= claim.most_per_run:
            return Limit("max_active_tis_per_dagrun", claim.most_per_run)
        return None
