"""The preview of a whole DAG."""

import json
from collections.abc import Mapping
from typing import Any

from turnout.core.previews.preview import DagLink, Forecast, Preview
from turnout.core.topology import Topology
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.mapped_operator import MappedOperator
from turnout.sdk.operators.branch import BranchMixIn
from turnout.sdk.operators.python import ShortCircuitOperator
from turnout.sdk.operators.trigger_dagrun import TriggerDagRunOperator, is_true
from turnout.sdk.previews.forecasts import Call, Forecaster
from turnout.sdk.previews.isolation import Withheld
from turnout.sdk.runtime import other_dags
from turnout.sdk.sensors.external_task import ExternalTaskSensor


def preview(dag: DAG, topology: Topology, conf: str | None) -> Preview:
    forecaster = Forecaster(dag, topology, json.loads(conf or "{}"))
    forecasts: dict[str, Forecast] = {}
    links: dict[str, DagLink] = {}
    unfollowed: dict[str, str] = {}
    read: set[str] = set()
    for task_id in topology.tasks:
        task = dag.get_task(task_id)
        cls = task.operator_class if isinstance(task, MappedOperator) else type(task)
        decides = issubclass(cls, BranchMixIn | ShortCircuitOperator) or task_id in topology.map_sources
        if conf is not None and decides:
            forecasts[task_id] = forecaster.forecast(task)
            read.update(forecasts[task_id].keys)
        if issubclass(cls, TriggerDagRunOperator | ExternalTaskSensor):
            call = Call(forecaster, task)
            try:
                links[task_id] = _link(task, call)
            except Withheld:
                unfollowed[task_id] = f"it needs {call.isolation.lacked}"
            read |= call.read
    return Preview(forecasts, links, unfollowed, tuple(key for key in forecaster.conf if key in read))


def _link(task: BaseOperator, call: Call) -> DagLink:
    if isinstance(task, MappedOperator):
        return _mapped_trigger(task.partial_kwargs, call)
    if isinstance(task, TriggerDagRunOperator):
        return _trigger(vars(task), call)
    assert isinstance(task, ExternalTaskSensor)
    return DagLink(
        dag_id=str(call.rendered(task.external_dag_id)),
        task_ids=tuple(str(call.rendered(each)) for each in task._task_ids),
        group=str(call.rendered(task.external_task_group_id)) if task.external_task_group_id else None,
        allowed_states=tuple(task.allowed_states),
        failed_states=tuple(task.failed_states),
        skipped_states=tuple(task.skipped_states),
        is_soft=bool(task.soft_fail or task.never_fail),
    )


def _mapped_trigger(given: Mapping[str, Any], call: Call) -> DagLink:
    """One run stands for those of all its indexes."""
    if "trigger_dag_id" not in given:
        call.isolation.stop("the item that it is mapped over")
    allowed = given.get("allowed_states") or ["success"]
    failed = given.get("failed_states", [] if "failed" in allowed else ["failed"]) or []
    states = {"allowed_states": list(map(str, allowed)), "failed_states": list(map(str, failed))}
    return _trigger({**given, **states}, call)


def _trigger(given: Mapping[str, Any], call: Call) -> DagLink:
    return DagLink(
        dag_id=str(call.rendered(given["trigger_dag_id"])),
        triggers=True,
        waits=is_true(call.rendered(given.get("wait_for_completion", False))),
        allowed_states=tuple(given["allowed_states"]),
        failed_states=tuple(given["failed_states"]),
        conf=_conf(given.get("conf"), call),
    )


def _conf(given: object, call: Call) -> str | None:
    try:
        return other_dags.conf_text(call.rendered(given))
    except (Withheld, ValueError):
        return None
