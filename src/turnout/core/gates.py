"""What a task must get past before it runs: its trigger rule, and what setups, mapping and groups add to it.

Each gate is one rule over some tasks. Gates are tried in order, and the first that does not say "run" decides.
"""

from collections import defaultdict
from typing import NamedTuple

from turnout.core.backports import StrEnum
from turnout.core.graph import Role
from turnout.core.lengths import sources
from turnout.core.rules import TriggerRule
from turnout.core.topology import Topology


class Purpose(StrEnum):
    RULE = "rule"
    # A task needs every setup whose scope it is in, however far upstream that is.
    SETUPS_OF_WORK = "setups_of_work"
    # A teardown waits for all work since its setups, and then needs one of those setups to have succeeded.
    WORK_OF_TEARDOWN = "work_of_teardown"
    SETUPS_OF_TEARDOWN = "setups_of_teardown"
    MAP_SOURCES = "map_sources"
    OPTIONAL = "optional"
    # A task after a group that has retries waits for all of that group, so that it sees only the group's last try.
    RETRIED_GROUP = "retried_group"


class Gate(NamedTuple):
    purpose: Purpose
    rule: TriggerRule
    tasks: tuple[str, ...]


def gates(topology: Topology) -> dict[str, list[Gate]]:
    setups_over, work_under = setup_scopes(topology)
    found = {}
    for task_id, task in topology.tasks.items():
        candidates = [Gate(Purpose.RULE, task.rule, task.required)]
        if task.optional:
            candidates.append(Gate(Purpose.OPTIONAL, TriggerRule.ALL_DONE, task.optional))
        if task_id in setups_over and task.role is not Role.TEARDOWN and task.rule is not TriggerRule.ALWAYS:
            far_setups = topology.in_order(setups_over[task_id].difference(task.upstream))
            candidates.insert(0, Gate(Purpose.SETUPS_OF_WORK, TriggerRule.ALL_SUCCESS, far_setups))
        if task.rule is TriggerRule.ALL_DONE_SETUP_SUCCESS:
            far_work = topology.in_order(work_under[task_id].difference(task.upstream))
            candidates.append(Gate(Purpose.WORK_OF_TEARDOWN, TriggerRule.ALL_DONE, far_work))
            setups = tuple(parent for parent in task.upstream if topology.tasks[parent].role is Role.SETUP)
            candidates.append(Gate(Purpose.SETUPS_OF_TEARDOWN, TriggerRule.ONE_SUCCESS, setups))
        if task.expansion:
            inputs = topology.in_order(set(sources(topology.graph.expansions[task.expansion])))
            candidates.append(Gate(Purpose.MAP_SOURCES, TriggerRule.ALL_DONE, inputs))
        if topology.groups_of:
            members = _retried_above(topology, task_id, candidates)
            candidates.insert(0, Gate(Purpose.RETRIED_GROUP, TriggerRule.ALL_DONE, members))
        found[task_id] = [gate for gate in candidates if gate.tasks]
    return found


def _retried_above(topology: Topology, task_id: str, others: list[Gate]) -> tuple[str, ...]:
    awaited = (above for gate in others if gate.rule is not TriggerRule.ALWAYS for above in gate.tasks)
    groups = {topology.retried_without(above, task_id) for above in awaited}
    return topology.in_order(member for group in groups if group for member in topology.members[group.group_id])


def setup_scopes(topology: Topology) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """For each task the setups that it lies under, and for each teardown the tasks between it and its setups."""
    setups_over: dict[str, set[str]] = defaultdict(set)
    work_under: dict[str, set[str]] = defaultdict(set)
    for setup, task in topology.tasks.items():
        if task.role is not Role.SETUP:
            continue
        teardowns = [child for child in topology.downstream[setup] if topology.tasks[child].role is Role.TEARDOWN]
        scope = set() if teardowns else topology.descendants([setup])
        for teardown in teardowns:
            between = topology.descendants([setup], up_to=teardown) & topology.ancestors([teardown], down_to=setup)
            work_under[teardown] |= between
            scope |= between
        for member in scope:
            setups_over[member].add(setup)
    return setups_over, work_under
