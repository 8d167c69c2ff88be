"""Which tasks a branch or a short circuit skips, whatever their trigger rules."""

from collections.abc import Collection, Iterable

from turnout.core.graph import Role
from turnout.core.topology import Topology


def unchosen(topology: Topology, branch: str, chosen: Collection[str]) -> tuple[str, ...]:
    others = topology.in_order(set(topology.downstream[branch]).difference(chosen))
    if not others:
        return ()
    # A branch spares every descendant of a task that it chose, even its own direct children.
    spared = topology.descendants(chosen, up_to=others[-1])
    return within_reach(topology, branch, (task for task in others if task not in spared))


def cut_off(topology: Topology, gate: str, *, all_descendants: bool) -> tuple[str, ...]:
    below = topology.descendants([gate]) if all_descendants else topology.downstream[gate]
    return within_reach(topology, gate, (task for task in below if topology.tasks[task].role is not Role.TEARDOWN))


def within_reach(topology: Topology, decider: str, targets: Iterable[str]) -> tuple[str, ...]:
    """The targets that a decider can skip. A mapped one skips only its own index, in its group and mapped children.

    A skip does not cross an optional edge.
    """
    if spared := topology.only_waiting_for(decider):
        targets = (task for task in targets if task not in spared)
    expansion = topology.tasks[decider].expansion
    if expansion is None:
        return topology.in_order(targets)
    children = set(topology.downstream[decider]) if expansion == decider else set()
    return topology.in_order(
        task
        for task in targets
        if topology.tasks[task].expansion == expansion or (topology.tasks[task].expansion and task in children)
    )
