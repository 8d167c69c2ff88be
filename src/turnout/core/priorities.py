"""Which of the tasks that are ready goes first."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from turnout.core.topology import Edges, Topology

# Sets of descendants take memory by the square. Past this many tasks, the heaviest path stands in for their sum.
_MOST_EXACT = 5000


class Priority(NamedTuple):
    # Airflow's total priority_weight. It orders the tasks of one run.
    weight: int
    # The part of it that the author asked for. Only that orders runs, or a large DAG would starve a small one.
    urgency: int


def priorities(topology: Topology) -> dict[str, Priority]:
    claims = {task_id: task.claim for task_id, task in topology.tasks.items()}
    weights = _totals(topology, {task_id: claim.weight for task_id, claim in claims.items()})
    extras = {task_id: claim.weight - 1 for task_id, claim in claims.items()}
    urgencies = _totals(topology, extras) if any(extras.values()) else extras
    return {task_id: Priority(weights[task_id], urgencies[task_id]) for task_id in claims}


def _totals(topology: Topology, own: Mapping[str, int]) -> dict[str, int]:
    total = _over_all if len(own) <= _MOST_EXACT else _over_heaviest_path
    rules = {task.claim.weight_rule for task in topology.tasks.values()}
    by_rule = {
        "absolute": own,
        "downstream": total(reversed(topology.tasks), topology.downstream, own) if "downstream" in rules else {},
        "upstream": total(topology.tasks, topology.upstream, own) if "upstream" in rules else {},
    }
    return {task_id: by_rule[task.claim.weight_rule][task_id] for task_id, task in topology.tasks.items()}


def _over_all(order: Iterable[str], edges: Edges, own: Mapping[str, int]) -> dict[str, int]:
    """Sets of tasks are integers, with a bit for each task."""
    reached: dict[str, int] = {}
    with_weight: dict[int, int] = defaultdict(int)
    for position, task_id in enumerate(order):
        reached[task_id] = 1 << position
        with_weight[own[task_id]] |= 1 << position
        for other in edges[task_id]:
            reached[task_id] |= reached[other]
    return {
        task_id: sum(weight * (tasks & these).bit_count() for weight, these in with_weight.items())
        for task_id, tasks in reached.items()
    }


def _over_heaviest_path(order: Iterable[str], edges: Edges, own: Mapping[str, int]) -> dict[str, int]:
    totals: dict[str, int] = {}
    for task_id in order:
        totals[task_id] = own[task_id] + max((totals[other] for other in edges[task_id]), default=0)
    return totals
