"""The order in which pages list a DAG's tasks."""

from turnout.core.graph import Graph
from turnout.core.topology import Topology


def chain_by_chain(graph: Graph) -> dict[str, int]:
    """Returns each task's position. The graph's own order goes level by level, which would mix the arms of a branch."""
    downstream, waiting = Topology(graph).downstream, {task.task_id: len(task.upstream) for task in graph.tasks}
    ready, order = [task_id for task_id in reversed(waiting) if not waiting[task_id]], dict[str, int]()
    while ready:
        order[task_id := ready.pop()] = len(order)
        for child in reversed(downstream[task_id]):
            waiting[child] -= 1
            ready += [] if waiting[child] else [child]
    return order
