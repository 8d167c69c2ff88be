"""The DAGs that Airflow has stored, as plain data. It reads the JSON of Airflow 2.5 to 3.3."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from turnout.core.graph import Role
from turnout.operations.migrate.installation import Installation

_NEWER_RULE_NAMES = {"dummy": "always", "none_failed_or_skipped": "none_failed_min_one_success"}


class SerializedTask(NamedTuple):
    upstream: frozenset[str]
    rule: str
    # By itself, or as part of a group.
    is_mapped: bool
    role: Role


class SerializedDag(NamedTuple):
    dag_id: str
    tasks: dict[str, SerializedTask]
    # The earliest start_date of the DAG and its tasks.
    start: float | None
    # The DAGs that its sensors and trigger operators name.
    waits_for: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()


def read(airflow: Installation) -> Iterator[SerializedDag]:
    """The latest version of each active DAG, followed by its subdags. One whose JSON cannot be read is left out."""
    latest = f"JOIN dag d ON d.dag_id = s.dag_id {_latest_only(airflow, 's')}"
    return _decoded(airflow, f"{latest} WHERE {is_active(airflow, 'd')}")


def tasks_in_version(airflow: Installation, version_id: str | None) -> dict[str, SerializedTask] | None:
    """None where it is not known. Only Airflow 3 keeps earlier versions."""
    if not (version_id and airflow.has("dag_version")):
        return None
    found = list(_decoded(airflow, "WHERE s.dag_version_id = :version_id", version_id=version_id))
    return found[0].tasks if found else None


def _decoded(airflow: Installation, selection: str, **values: object) -> Iterator[SerializedDag]:
    query = f"SELECT {airflow.as_text('s.data')}, s.data_compressed FROM serialized_dag s {selection}"
    for text, compressed in airflow.stream(tuple[str | None, str | None], query, **values):
        with suppress(ValueError, LookupError, TypeError, AttributeError, zlib.error):
            yield from decode(zlib.decompress(compressed.encode("latin-1")) if compressed else text or "")


def source_code(airflow: Installation, dag_id: str) -> str | None:
    """The text of the DAG's file when Airflow last parsed it."""
    if airflow.has("dag_version"):
        query = f"SELECT c.source_code FROM dag_code c {_latest_only(airflow, 'c')} WHERE c.dag_id = :dag_id"
    else:
        query = "SELECT c.source_code FROM dag_code c JOIN dag d ON d.fileloc = c.fileloc WHERE d.dag_id = :dag_id"
    return next(iter(airflow.column(query, dag_id=dag_id)), None)


def is_active(airflow: Installation, alias: str) -> str:
    """SQL for a row of the table `dag`."""
    return f"NOT {alias}.is_stale" if airflow.has("dag", "is_stale") else f"{alias}.is_active"


def _latest_only(airflow: Installation, alias: str) -> str:
    if not airflow.has("dag_version"):
        return ""
    return (
        f"JOIN dag_version v ON v.id = {alias}.dag_version_id AND v.version_number = "
        "(SELECT MAX(w.version_number) FROM dag_version w WHERE w.dag_id = v.dag_id)"
    )


def decode(text: str | bytes) -> list[SerializedDag]:
    whole = json.loads(text)
    return list(_with_subdags(whole["dag"], whole.get("client_defaults", {}).get("tasks", {})))


def _with_subdags(dag: dict[str, Any], defaults: dict[str, Any]) -> Iterator[SerializedDag]:
    # A mapped task keeps its arguments apart.
    tasks = [defaults | task | task.get("partial_kwargs", {}) for task in map(_untagged, dag["tasks"])]
    upstream = defaultdict[str, set[str]](set)
    for task in tasks:
        for child in task.get("downstream_task_ids") or task.get("_downstream_task_ids") or ():
            upstream[child].add(task["task_id"])
    in_mapped_group = set(_in_mapped_groups(dag.get("task_group") or dag.get("_task_group") or {}))
    starts = [_untagged(each["start_date"]) for each in (dag, *tasks) if each.get("start_date")]
    dependencies = dag.get("dag_dependencies", ())

    def converted(task: dict[str, Any]) -> SerializedTask:
        rule = _untagged(task.get("trigger_rule")) or "all_success"
        return SerializedTask(
            frozenset(upstream[task["task_id"]]),
            _NEWER_RULE_NAMES.get(rule, rule),
            bool(task.get("_is_mapped") or task.get("is_mapped")) or task["task_id"] in in_mapped_group,
            Role.SETUP if task.get("is_setup") else Role.TEARDOWN if task.get("is_teardown") else Role.WORK,
        )

    yield SerializedDag(
        dag.get("dag_id") or dag["_dag_id"],
        {task["task_id"]: converted(task) for task in tasks},
        min((each for each in starts if isinstance(each, int | float)), default=None),
        tuple(each["source"] for each in dependencies if each["dependency_type"] == "sensor"),
        tuple(each["target"] for each in dependencies if each["dependency_type"] == "trigger"),
    )
    for task in tasks:
        if task.get("subdag"):
            yield from _with_subdags(_untagged(task["subdag"]), defaults)


def _in_mapped_groups(group: dict[str, Any], is_inside: bool = False) -> Iterator[str]:
    is_inside = is_inside or bool(group.get("is_mapped"))
    for kind, child in group.get("children", {}).values():
        if kind == "taskgroup":
            yield from _in_mapped_groups(child, is_inside)
        elif is_inside:
            yield child


def _untagged(value: Any) -> Any:
    """Which values are wrapped with the name of their type differs between releases."""
    return value["__var"] if isinstance(value, dict) and "__var" in value else value
