"""Calls the cluster's task_instance_mutation_hook: once for the scheduler before a try, and again in the try."""

import logging
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from turnout.core.errors import listing
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Resources
from turnout.sdk.definition import arguments
from turnout.sdk.exceptions import AirflowClusterPolicyError
from turnout.sdk.extensions import policies
from turnout.sdk.runtime import tracebacks
from turnout.sdk.task_instance import TaskInstance

log = logging.getLogger("airflow.task")

# Turnout ignores a hook's changes to these attributes, and warns of them in the try's log.
_NOT_ACTED_ON = ("executor", "executor_config", "max_tries", "state", "try_number")
_FIXED_IN_THE_GRAPH = ("pool", "pool_slots", "priority_weight", "queue", "retries")


def resources_for(instance: TaskInstanceRecord, set_up: Callable[[TaskInstanceRecord], Any]) -> Resources:
    """Returns the resources of the next try, after the hook has changed the task's own, which are in `instance.claim`.

    As in Airflow, the hook sees a try_number that counts only the earlier tries.
    """
    own = instance.claim
    assert own is not None
    try:
        _call(ti := set_up(instance), own)
        # A value that cannot be sent or stored would fail every other task in the same request.
        if not 1 <= (slots := arguments.whole_number(ti.pool_slots, "pool_slots")) < 2**31:
            raise ValueError(f"pool_slots is {slots}, but must be at least 1, and fit in 32 bits.")
        if not isinstance(ti.priority_weight, int):
            raise TypeError(f"priority_weight is {ti.priority_weight!r}, but must be a whole number.")
        weight = max(-(2**31), min(int(ti.priority_weight), 2**31 - 1))
        queue, pool = str(ti.queue or own.queue), str(ti.pool or own.pool)
        if not (queue + pool).isprintable():
            raise ValueError(f"The queue {queue!r} or the pool {pool!r} has a character that a name cannot have.")
        return replace(own, queue=queue, pool=pool, slots=slots, weight=weight)
    except Exception as error:
        where = tracebacks.origin(error)
        place = f", at {where.file}:{where.line}" if where else ""
        return replace(own, fault=f"it raised {type(error).__name__}: {tracebacks.message(error)}{place}")


def apply(ti: Any) -> None:
    """Calls the hook again inside the try, so that the task sees the other attributes that it sets."""
    if (claim := ti.record.claim) and claim.fault:
        raise AirflowClusterPolicyError(f"{policies.MUTATION_HOOK} gave this try no place: {claim.fault}")
    if policies.MUTATION_HOOK in policies.in_force:
        before = _snapshot(ti)
        own = ti.topology.tasks[ti.task_id].claim
        _call(ti, replace(own, weight=ti.task.priority_weight_total))
        if changed := [f"ti.{name}" for name, value in _snapshot(ti).items() if value != before[name]]:
            log.warning("%s sets %s, which Turnout does not act on.", policies.MUTATION_HOOK, listing(changed, most=9))


def _call(ti: Any, own: Resources) -> None:
    # Every call starts from the task's own values, since a hook may add to the value that it finds.
    ti.queue, ti.pool, ti.pool_slots, ti.priority_weight = own.queue, own.pool, own.slots, own.weight
    policies.call(policies.MUTATION_HOOK, task_instance=ti, dag_run=ti.dag_run)


def _snapshot(ti: TaskInstance) -> dict[str, str]:
    """The values are kept as text, since a hook may change a dict in place."""
    own = {name: repr(getattr(ti, name, None)) for name in _NOT_ACTED_ON}
    return own | {f"task.{name}": repr(getattr(ti.task, name)) for name in _FIXED_IN_THE_GRAPH}
