"""A DAG object made from a stored graph. Its tasks have their ids, edges and settings, and no code."""

from datetime import timedelta

from turnout.core import assets, timetables, values
from turnout.core.graph import Graph, Role, TaskSpec
from turnout.sdk import dates
from turnout.sdk.assets.declarations import Asset, asset_from_spec
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.task_group import TaskGroup
from turnout.sdk.timetables.base import Timetable


class _Summarized(Timetable):
    def __init__(self, summary: str) -> None:
        self._summary = summary

    @property
    def summary(self) -> str:
        return self._summary


class StoredOperator(BaseOperator):
    @property
    def task_type(self) -> str:
        return self.custom_operator_name or "BaseOperator"


def from_graph(graph: Graph) -> DAG:
    dag = DAG(
        graph.dag_id,
        graph.description,
        start_date=dates.from_timestamp(graph.window.start),
        end_date=dates.from_timestamp(graph.window.end),
        catchup=graph.window.catchup,
        params={name: values.plain(param.default) for name, param in graph.params.items() if param.default is not None},
        tags=graph.tags,
        max_active_tasks=graph.max_active_tasks,
        max_active_runs=graph.max_active_runs,
        dagrun_timeout=timedelta(seconds=graph.timeout) if graph.timeout else None,
        doc_md=graph.doc,
    )
    if not isinstance(graph.schedule, timetables.Never):
        dag.schedule = timetables.summary(graph.schedule)
        dag.timetable = _Summarized(dag.schedule)
    dag.fileloc = graph.defined_at.file if graph.defined_at else ""
    groups: dict[str | None, TaskGroup] = {None: dag.task_group}
    for group in graph.groups:
        parent = groups[group.parent]
        groups[group.group_id] = TaskGroup(_label_in(parent, group.group_id), parent_group=parent, dag=dag)
    for spec in graph.tasks:
        task = _task(spec, dag, groups[spec.group], ", ".join(graph.owners))
        task.set_upstream([dag.get_task(each) for each in spec.upstream])
    for label in graph.labels:
        dag.edge_info.setdefault(label.upstream, {})[label.downstream] = {"label": label.text}
    return dag


def _label_in(group: TaskGroup, stored_id: str) -> str:
    """Gives what the group then makes that id of."""
    group.prefix_group_id = stored_id.startswith(prefix := f"{group.group_id}.") and group.group_id is not None
    return stored_id.removeprefix(prefix) if group.prefix_group_id else stored_id


def _task(spec: TaskSpec, dag: DAG, group: TaskGroup, owner: str) -> BaseOperator:
    task = StoredOperator(
        task_id=_label_in(group, spec.task_id),
        dag=dag,
        task_group=group,
        owner=owner,
        trigger_rule=spec.rule,
        retries=spec.retry.times,
        execution_timeout=spec.timeout,
        pool=spec.claim.pool,
        pool_slots=spec.claim.slots,
        queue=spec.claim.queue,
        priority_weight=spec.claim.weight,
        inlets=_assets(spec.inlets),
        outlets=_assets(spec.outlets),
    )
    task.custom_operator_name, task.inherits_from_empty_operator = spec.operator, spec.noop
    task.is_setup, task.is_teardown = spec.role is Role.SETUP, spec.role is Role.TEARDOWN
    return task


def _assets(targets: tuple[assets.Target, ...]) -> list[Asset]:
    return [asset_from_spec(each) for each in targets if isinstance(each, assets.AssetSpec)]
