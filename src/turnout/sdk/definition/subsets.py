"""A copy of a DAG that has only some of its tasks."""

import copy
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.definition.task_group import TaskGroup

D = TypeVar("D", bound="DAG")


def subset(dag: D, named: str | re.Pattern[str] | Iterable[str], below: bool, above: bool, parents: bool) -> D:
    kept = _matching(dag, named)
    for task in [dag.task_dict[task_id] for task_id in kept]:
        kept |= task.get_flat_relative_ids(upstream=False) if below else set()
        kept |= task.get_flat_relative_ids(upstream=True) if above else set()
    if parents:
        kept |= {parent for task_id in kept for parent in dag.task_dict[task_id].upstream_task_ids}
    # A task needs the setups upstream of it, and those need their teardowns.
    kept |= {setup.task_id for task_id in kept for setup in dag.task_dict[task_id].get_upstreams_only_setups()}
    setups = [dag.task_dict[task_id] for task_id in kept if dag.task_dict[task_id].is_setup]
    kept |= {task.task_id for setup in setups for task in setup.downstream_list if task.is_teardown}

    part = copy.copy(dag)
    part.task_dict = {
        task_id: _copied(task, kept, _dag=part) for task_id, task in dag.task_dict.items() if task_id in kept
    }
    part.task_group_dict = {}
    part.task_group = _group(dag.task_group, part, None)
    return part


def _matching(dag: "DAG", named: str | re.Pattern[str] | Iterable[str]) -> set[str]:
    if isinstance(named, str) and dag.dialect == 3:
        return {task_id for task_id in dag.task_dict if named in task_id}
    if isinstance(named, str | re.Pattern):
        return {task_id for task_id in dag.task_dict if re.search(named, task_id)}
    return dag.task_dict.keys() & set(named)


def _copied(node: Any, kept: set[str], **changes: object) -> Any:
    copied = copy.copy(node)
    edges = {name: getattr(node, name) & kept for name in ("upstream_task_ids", "downstream_task_ids")}
    vars(copied).update(edges, **changes)
    return copied


def _group(group: "TaskGroup", dag: "DAG", parent: "TaskGroup | None") -> "TaskGroup":
    copied: TaskGroup = _copied(group, set(dag.task_dict), dag=dag, parent_group=parent, children={})
    for name, child in group.children.items():
        if name in dag.task_dict:
            task = copied.children[name] = dag.task_dict[name]
            task.task_group = copied
        elif isinstance(child, type(dag.task_group)) and (inner := _group(child, dag, copied)).children:
            copied.children[name] = dag.task_group_dict[name] = inner
    return copied
