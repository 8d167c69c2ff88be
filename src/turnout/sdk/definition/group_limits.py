"""A task group's retries and timeout, and what they ask of the DAG around the group."""

from typing import Any

from msgspec.structs import replace

from turnout.core import topology
from turnout.core.gates import Purpose, gates
from turnout.core.graph import Graph, Retry, Role
from turnout.core.topology import Topology
from turnout.sdk import dates
from turnout.sdk.definition import arguments
from turnout.sdk.definition.scope import DefinitionError


def timeout_seconds(given: Any, name: str) -> float | None:
    if given is None:
        return None
    if not (seconds := dates.as_timedelta(given, name).total_seconds()):
        raise ValueError(f"{name} is 0, so nothing could run. Give a longer time, or None for no limit.")
    return seconds


def group_retry(retries: Any, delay: Any, default_delay: Any) -> Retry:
    if (times := arguments.whole_number(retries or 0, "retries")) < 0:
        raise ValueError(f"The group has retries={times}. Give 0 or more.")
    if delay is not None and not times:
        raise ValueError("The group has a retry_delay, but no retries. To give one to its tasks, use default_args.")
    if not times:
        return Retry()
    seconds = dates.as_timedelta((default_delay or 0) if delay is None else delay, "retry_delay").total_seconds()
    return Retry(min(times, arguments.MOST_RETRIES), seconds)


def ordered_for_retries(graph: Graph) -> Graph:
    """Puts each task after all of the retried groups that it waits for. Raises DefinitionError if that cannot be."""
    if not any(group.retry.times for group in graph.groups):
        return graph
    whole = Topology(graph)
    _require_whole_setups(whole)
    awaited = {
        task_id: {above for gate in task_gates if gate.purpose is Purpose.RETRIED_GROUP for above in gate.tasks}
        for task_id, task_gates in gates(whole).items()
    }
    try:
        order = topology.sort({task_id: above.union(whole.upstream[task_id]) for task_id, above in awaited.items()})
    except topology.Cycle as cycle:
        edges = zip(cycle.path, cycle.path[1:] + cycle.path[:1], strict=True)
        inside, outside = next(edge for edge in edges if edge[0] not in whole.upstream[edge[1]])
        group = whole.retried_without(inside, outside)
        error = ValueError(
            f"{outside} waits for all of the group {group and group.group_id}, which has retries, but {inside} in "
            f"that group waits for {outside}. Move {outside} into the group, or {inside} out of it."
        )
        raise DefinitionError(error, whole.tasks[outside].defined_at) from None
    return replace(graph, tasks=tuple(map(whole.tasks.__getitem__, order)))


def _require_whole_setups(whole: Topology) -> None:
    for teardown in (task for task in whole.graph.tasks if task.role is Role.TEARDOWN):
        for setup in (each for each in teardown.upstream if whole.tasks[each].role is Role.SETUP):
            if group := whole.retried_without(setup, teardown.task_id) or whole.retried_without(
                teardown.task_id, setup
            ):
                error = ValueError(
                    f"The group {group.group_id} has retries, and would repeat only one of the setup {setup} and its "
                    f"teardown {teardown.task_id}. Put both in the group, or both outside it."
                )
                raise DefinitionError(error, teardown.defined_at)
