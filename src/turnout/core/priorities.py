"""Which of the tasks that are ready goes first."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from turnout.core.topology import Edges, Topology

# Sets of descendants take quadratic memory. With more tasks than this, the heaviest path replaces their sum.
_MOST_EXACT = 5000


class Priority(NamedTuple):
    # Airflow's total priority_weight. It orders the tasks of one run.
    weight: int
    # The part of the weight above the default. Only this orders runs, or a large DAG would starve a small one.
    urgency: int


def priorities(topology: Topology) -> dict[str, Priority]:
    resources = {task_id: task.claim for task_id, task in topology.tasks.items()}
    weights = _totals(topology, {task_id: each.weight for task_id, each in resources.items()})
    extras = {task_id: each.weight - 1 for task_id, each in resources.items()}
    urgencies = _totals(topology, extras) if any(extras.values()) else extras
    return {task_id: Priority(weights[task_id], urgencies[task_id]) for task_id in resources}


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
    """Sums the weights of all tasks that each task reaches. A set of tasks is an integer, with a bit for each."""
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
