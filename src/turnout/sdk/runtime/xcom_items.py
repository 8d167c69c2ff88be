"""The items of an output that a task is mapped over."""

from collections.abc import Mapping, Sequence, Set
from functools import partial
from typing import Any

from turnout.core.states import UNMAPPED
from turnout.core.task_requests import CountItems, PullItem, PullXComs
from turnout.core.values import RETURN_KEY
from turnout.sdk.definition import scope
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime import client, xcom_backend, xcom_pulls
from turnout.sdk.runtime.serialization import decode, encode
from turnout.sdk.runtime.xcom_pulls import MappedResults


def count(task_id: str) -> int:
    return len(_from_backend(task_id)) if xcom_backend.path() else client.request(CountItems(task_id), int)


def item(task_id: str, position: int) -> Any:
    if not xcom_backend.path():
        pull = partial(PullItem, task_id, position)
        return decode(client.request(pull(omits_large=True), str) or client.request(pull(), str))
    if position >= len(items := _from_backend(task_id)):
        raise AirflowException(
            f"{task_id} now has {len(items)} items, so none for the index {position}. "
            "Clear the whole mapped task, and it will expand anew."
        )
    return items[position]


def _from_backend(task_id: str) -> Sequence[Any]:
    """The database may hold only a reference, which the scheduler cannot split. So each index reads the whole value."""
    if not scope.task_context:
        raise AirflowException("With an XCom backend, a mapped task gets its items only inside a running task.")
    ti = scope.task_context["ti"]
    known: dict[str, Sequence[Any]] = vars(ti).setdefault("_mapped_over", {})
    if task_id not in known:
        pulled = xcom_pulls.pull(PullXComs(ti.dag_id, ti.run_id, (task_id,), RETURN_KEY))
        if pulled and pulled[0].record.map_index == UNMAPPED:
            known[task_id] = _items_of(task_id, pulled[0].value())
        else:
            known[task_id] = MappedResults(sorted(pulled, key=lambda each: each.record.map_index))
    return known[task_id]


def _items_of(task_id: str, output: object) -> Sequence[Any]:
    if isinstance(output, Mapping):
        return list(output.items())
    if isinstance(output, Set):
        # Each index has a process of its own, in which a set may have another order.
        return sorted(output, key=encode)
    if isinstance(output, list | tuple):
        return output
    raise AirflowException(
        f"For the output of {task_id}, the XCom backend gives a {type(output).__name__}, which cannot be mapped over. "
        "If the value is gone from its store, clear that task."
    )
