"""Converts a DAG object to the plain graph that the scheduler works with."""

import json
from typing import TYPE_CHECKING, Any

import msgspec

from turnout import settings
from turnout.core import topology
from turnout.core.graph import (
    DEFAULT_POOL,
    DeadlineSpec,
    EdgeLabel,
    Graph,
    Location,
    Resources,
    Retry,
    Role,
    TaskSpec,
)
from turnout.core.lengths import Length
from turnout.core.params import ParamSpec
from turnout.core.rules import TriggerRule
from turnout.core.states import RunState
from turnout.core.timetables import Never, Window
from turnout.sdk import dates
from turnout.sdk.assets.declarations import frozen_targets
from turnout.sdk.definition import access_control, arguments, group_limits, rules
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.mapped_operator import MappedOperator
from turnout.sdk.definition.params import Param
from turnout.sdk.definition.scope import DefinitionError
from turnout.sdk.exceptions import AirflowDagCycleException, ParamValidationError
from turnout.sdk.extensions import policies
from turnout.sdk.notify import task_callbacks
from turnout.sdk.operators.external_marker import ExternalTaskMarker
from turnout.sdk.runtime.serialization import encode
from turnout.sdk.timetables import dag_schedule, units

if TYPE_CHECKING:
    from turnout.sdk.definition.dag import DAG

RUN_CALLBACKS = {RunState.SUCCESS: "on_success_callback", RunState.FAILED: "on_failure_callback"}


def freeze(dag: "DAG") -> Graph:
    """Raises DefinitionError for a mistake that shows only in the finished DAG."""
    for task in dag.tasks:
        # A task's output may have been assigned to a template field after this task was made.
        task._follow_inputs()
    ordered = _sorted(dag)
    position = {task.task_id: place for place, task in enumerate(ordered)}
    longest_delay = settings.number("core", "max_task_retry_delay")
    tasks = []
    for task in ordered:
        try:
            tasks.append(_task_spec(task, position, longest_delay))
        except (TypeError, ValueError) as error:
            raise DefinitionError(error, task.defined_at) from None
    try:
        # Only its parent's task starts a subdag, whatever schedule it was given.
        schedule = Never() if dag.parent_dag else dag.timetable._frozen()
        assets = None if dag.parent_dag else dag.timetable.asset_condition
        condition = assets._frozen() if assets else None
        is_timed = not isinstance(schedule, Never)
        timezone = units.zone(dag.timezone) if is_timed else "UTC"
        deadlines, max_failed_runs = _deadlines(dag), _max_failed_runs(dag)
        permissions = access_control.frozen(dag.access_control)
    except (TypeError, ValueError) as error:
        raise DefinitionError(error, dag.defined_at) from None
    paused = False if dag.parent_dag else dag.is_paused_upon_creation
    if paused is None:
        paused = (is_timed or condition is not None) and settings.flag("core", "dags_are_paused_at_creation")
    graph = Graph(
        dag_id=dag.dag_id,
        tasks=tuple(tasks),
        groups=tuple(group._frozen(group_id) for group_id, group in dag.task_group_dict.items()),
        labels=tuple(
            EdgeLabel(upstream, downstream, str(info["label"]))
            for upstream, edges in dag.edge_info.items()
            for downstream, info in edges.items()
        ),
        expansions=_expansions(dag),
        params={name: _param_spec(dag, name, param) for name, param in dag.params.declared()},
        defined_at=dag.defined_at,
        dialect=dag.dialect,
        description=dag.description,
        renders_natively=bool(dag.render_template_as_native_obj),
        doc=str(doc).encode(errors="replace").decode() if (doc := getattr(dag, "doc_md", None)) else None,
        owners=tuple(sorted({str(task.owner) for task in ordered})),
        tags=tuple(sorted(map(str, dag.tags or ()))),
        schedule=schedule,
        window=dag_schedule.window(dag) if is_timed else Window(),
        timezone=timezone,
        asset_condition=condition,
        paused_at_creation=bool(paused),
        max_active_tasks=dag.max_active_tasks,
        max_active_runs=dag.max_active_runs,
        timeout=dag.dagrun_timeout.total_seconds() if dag.dagrun_timeout else None,
        fail_fast=bool(dag.fail_fast),
        reruns_on_latest=_reruns_on_latest(dag),
        callbacks=tuple(state.value for state, name in RUN_CALLBACKS.items() if getattr(dag, name)),
        policies=tuple(sorted(policies.in_force)),
        parent=dag.parent_dag.dag_id if dag.parent_dag else None,
        deadlines=deadlines,
        max_failed_runs=max_failed_runs,
        access_control=permissions,
    )
    _validate_rules(graph)
    graph = group_limits.ordered_for_retries(graph)
    try:
        # Making a Graph checks no types, but the scheduler's decoding does, so that is tried here first.
        msgspec.msgpack.decode(msgspec.msgpack.encode(graph), type=Graph)
        # It is stored as JSON, from which an infinite number could never be read back.
        msgspec.json.decode(msgspec.json.encode(graph), type=Graph)
    except (msgspec.ValidationError, TypeError, ValueError, OverflowError) as error:
        raise DefinitionError(TypeError(f"An argument in {dag.dag_id} is unfit: {error}."), dag.defined_at) from None
    return graph


def _validate_rules(graph: Graph) -> None:
    by_id = {task.task_id: task for task in graph.tasks}
    for task in graph.tasks:
        try:
            if task.optional or task.rule is not TriggerRule.ALL_SUCCESS:
                rules.validate(graph, by_id, task)
        except ValueError as error:
            raise DefinitionError(error, task.defined_at) from None


def _sorted(dag: "DAG") -> tuple[BaseOperator, ...]:
    try:
        return dag.topological_sort()
    except AirflowDagCycleException as error:
        assert isinstance(error.__cause__, topology.Cycle)
        raise DefinitionError(error, _closing_edge(dag, error.__cause__.path)) from None


def _closing_edge(dag: "DAG", cycle: list[str]) -> Location | None:
    edges = set(zip(cycle, cycle[1:] + cycle[:1], strict=True))
    return next((where for edge, where in reversed(dag.edges_made_at.items()) if edge in edges), dag.defined_at)


def _task_spec(task: BaseOperator, position: dict[str, int], longest_delay: float) -> TaskSpec:
    rule = arguments.trigger_rule(task.trigger_rule)
    role = Role.TEARDOWN if task.is_teardown else Role.SETUP if task.is_setup else Role.WORK
    if task.is_setup and task.is_teardown:
        raise ValueError(f"{task.task_id} is both a setup and a teardown. Make it one of them.")
    if task.dag.fail_fast and rule not in (TriggerRule.ALL_SUCCESS, TriggerRule.ALL_DONE_SETUP_SUCCESS):
        raise ValueError(
            f"{task.task_id} has the rule {rule}, but fail_fast stops a run before any rule but all_success can "
            "matter. Remove one of them, or make the task a teardown."
        )
    callbacks = tuple(state.value for state in task_callbacks.by_state(task))
    claim = _resources(task)
    has_effects = (
        task_callbacks.given(task, "on_execute_callback")
        or task_callbacks.given(task, "on_success_callback")
        or task._pre_execute_hook
        or task._post_execute_hook
        or task.outlets
        or type(task).operator_extra_links
        or claim.depends_on_past
    )
    upstream = tuple(sorted(task.upstream_task_ids, key=position.__getitem__))
    return TaskSpec(
        task_id=task.task_id,
        operator=task.operator_name,
        defined_at=task.defined_at,
        group=task.task_group.group_id if task.task_group else None,
        upstream=upstream,
        optional=tuple(each for each in upstream if each in task._optional_task_ids),
        rule=rule,
        role=role,
        fails_run=bool(task.on_failure_fail_dagrun),
        expansion=task.expansion_id,
        noop=task.inherits_from_empty_operator and not has_effects,
        claim=claim,
        retry=_retry(task, longest_delay),
        timeout=task.execution_timeout.total_seconds() if task.execution_timeout else None,
        total_timeout=_total_timeout(task),
        callbacks=callbacks,
        inlets=frozen_targets(task.inlets),
        outlets=frozen_targets(task.outlets),
        dependent=task._dependent() if isinstance(task, ExternalTaskMarker) else None,
        subdag=subdag.dag_id if (subdag := task.dag._subdag_of(task)) and subdag.parent_dag else None,
        triggers=_other_dag(task, "trigger_dag_id"),
        senses=None if isinstance(task, ExternalTaskMarker) else _other_dag(task, "external_dag_id"),
        awaits=task._awaits(),
        sla=dates.as_timedelta(sla, "sla").total_seconds() if (sla := getattr(task, "sla", None)) else None,
    )


def _total_timeout(task: BaseOperator) -> float | None:
    given, kind = (
        vars(task).get("total_timeout"),
        task.operator_class if isinstance(task, MappedOperator) else type(task),
    )
    if given is None or arguments.has_own(kind, "total_timeout"):
        return None
    return group_limits.timeout_seconds(given, "total_timeout")


def _other_dag(task: BaseOperator, argument: str) -> str | None:
    """It goes by the argument's name, so that no DAG file has to import the operators that take it."""
    given = (task.partial_kwargs if isinstance(task, MappedOperator) else vars(task)).get(argument)
    return given if type(given) is str else None


def _deadlines(dag: "DAG") -> tuple[DeadlineSpec, ...]:
    if not dag.deadline:
        return ()
    from turnout.sdk.notify.deadlines import alerts_in

    return tuple(alert._frozen() for alert in alerts_in(dag.deadline))


def _max_failed_runs(dag: "DAG") -> int:
    """A subdag is paused only with its parent."""
    most = arguments.whole_number(dag.max_consecutive_failed_dag_runs or 0, "max_consecutive_failed_dag_runs")
    if most < 0:
        raise ValueError(f"max_consecutive_failed_dag_runs is {most}. Make it at least 1, or 0 to never pause the DAG.")
    return 0 if dag.parent_dag else min(most, arguments.MOST_RETRIES)


def _resources(task: Any) -> Resources:
    def positive(name: str) -> int | None:
        if (given := getattr(task, name)) is None:
            return None
        if (number := arguments.whole_number(given, name)) < 1:
            raise ValueError(f"{task.task_id} has {name}={number}, so it could never run. Make it at least 1.")
        return number

    rule: Any = task.weight_rule or arguments.PASSIVE["weight_rule"]
    rule = getattr(rule, "value", rule)
    if rule not in ("downstream", "upstream", "absolute"):
        raise ValueError(f"{task.task_id} has the weight_rule {rule!r}. Use 'downstream', 'upstream' or 'absolute'.")
    if not isinstance(weight := 1 if task.priority_weight is None else task.priority_weight, int):
        raise TypeError(f"{task.task_id} has the priority_weight {weight!r}. Use a whole number.")
    return Resources(
        pool=str(task.pool or DEFAULT_POOL),
        slots=positive("pool_slots") or 1,
        weight=max(-(2**31), min(weight, 2**31)),
        weight_rule=rule,
        most_per_dag=positive("max_active_tis_per_dag") or positive("task_concurrency"),
        most_per_run=positive("max_active_tis_per_dagrun"),
        depends_on_past=bool(task.depends_on_past or task.wait_for_downstream),
        wait_for_downstream=bool(task.wait_for_downstream),
        queue=str(task.queue or settings.text("operators", "default_queue")),
    )


def _retry(task: BaseOperator, longest_delay: float) -> Retry:
    if not task.retries:
        return Retry()
    backoff = 2.0 if task.retry_exponential_backoff is True else float(task.retry_exponential_backoff or 1)
    if task.max_retry_delay:
        longest_delay = min(longest_delay, task.max_retry_delay.total_seconds())
    return Retry(
        min(int(task.retries), arguments.MOST_RETRIES), task.retry_delay.total_seconds(), backoff, longest_delay
    )


def _reruns_on_latest(dag: "DAG") -> bool | None:
    if dag.rerun_with_latest_version is not None:
        return bool(dag.rerun_with_latest_version)
    is_set = settings.lookup("core", "rerun_with_latest_version")
    return settings.flag("core", "rerun_with_latest_version") if is_set else None


def _expansions(dag: "DAG") -> dict[str, Length]:
    tasks = {task.task_id: task.expand_input.length for task in dag.tasks if isinstance(task, MappedOperator)}
    return tasks | {
        name: group.expand_input.length for name, group in dag.task_group_dict.items() if group.expand_input
    }


def _param_spec(dag: "DAG", name: str, param: Param) -> ParamSpec:
    spec = stored_param(param)
    # Airflow's users give an invalid default to a param that must be filled in when the run is triggered.
    if spec.default is None and dag.schedule is not None and (problem := param._problem_of_default()):
        raise DefinitionError(
            ParamValidationError(f"The default of the param {name!r} is invalid: {problem}"), dag.defined_at
        )
    return spec


def stored_param(param: Param) -> ParamSpec:
    schema = param.schema
    if isinstance(labels := schema.get("values_display"), dict):
        # Its keys are the param's choices, and JSON has no such keys as these.
        as_text = {json.dumps(key) if key is None or isinstance(key, bool) else key: labels[key] for key in labels}
        schema = {**schema, "values_display": as_text}
    if param._is_required():
        return ParamSpec(None, schema, param.description)
    try:
        return ParamSpec(encode(param.value), schema, param.description)
    except TypeError:
        # Tasks take the default from the DAG file, and the graph's copy is only displayed.
        return ParamSpec(encode(repr(param.value)), schema, param.description)
