"""The context that tasks, templates and callbacks receive. Each value is computed when it is first read."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from turnout import settings
from turnout.core.backports import UTC
from turnout.core.records import iso
from turnout.core.states import RunState
from turnout.sdk.assets.inlets import InletEvents, TriggeringEvents
from turnout.sdk.assets.outlets import OutletEvents
from turnout.sdk.configuration import conf
from turnout.sdk.definition import scope
from turnout.sdk.definition.params import ParamsDict
from turnout.sdk.definition.xcom_arg import count
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.extensions import policies
from turnout.sdk.runtime.task_state import TaskStateStore
from turnout.sdk.runtime.variable import ConnectionAccessor, VariableAccessor
from turnout.sdk.templates import macros
from turnout.sdk.timetables.base import DataInterval
from turnout.secrets import masked_values

if TYPE_CHECKING:
    from turnout.sdk.runtime.dag_run import DagRun
    from turnout.sdk.task_instance import TaskInstance

Getter = Callable[["Context"], Any]


class Context(MutableMapping[str, Any]):
    def __init__(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        self._values = {**(values or {}), **more}
        # Contexts share this mapping, so it is never changed in place.
        self._getters: Mapping[str, Getter] = {}
        self._previous_success: list[DagRun | None] = []

    @classmethod
    def of(cls, ti: "TaskInstance") -> "Context":
        context = cls(ti=ti, task_instance=ti, task=ti.task, dag=ti.task.dag, dag_run=ti.dag_run, run_id=ti.run_id)
        # This is made at once, so that every copy of the context writes to the same object.
        context["outlet_events"] = OutletEvents()
        dag = ti.task.dag
        has_own_meaning = dag.dialect == 2 or not _PARTITION_KEYS.isdisjoint(dag.user_defined_macros or ())
        context._getters = _GETTERS if has_own_meaning else _WITH_PARTITIONS
        return context

    def __getitem__(self, key: str) -> Any:
        if key not in self._values:
            self._values[key] = self._getters[key](self)
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._values.pop(key, None)
        self._getters = {name: getter for name, getter in self._getters.items() if name != key}

    def __contains__(self, key: object) -> bool:
        return key in self._values or key in self._getters

    def __iter__(self) -> Iterator[str]:
        return iter({**self._values, **self._getters})

    def __len__(self) -> int:
        return len(self._values.keys() | self._getters.keys())

    def __repr__(self) -> str:
        return repr(dict(self))

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self}

    def copy(self) -> "Context":
        copied = Context(self._values)
        copied._getters = self._getters
        return copied

    __copy__ = copy

    def _provide(self, key: str, getter: Getter) -> None:
        self._values.pop(key, None)
        self._getters = {**self._getters, key: getter}

    def previous_success(self) -> "DagRun | None":
        if not self._previous_success:
            self._previous_success.append(self["dag_run"].get_previous_dagrun(RunState.SUCCESS))
        return self._previous_success[0]


Callback = Callable[[Context], None]


def _logical(pattern: str, days: int = 0) -> Getter:
    return lambda context: (
        datetime.fromtimestamp(context["dag_run"].record.logical_date, UTC) + timedelta(days)
    ).strftime(pattern)


def _formatted(key: str, pattern: str) -> Getter:
    return lambda context: context[key] and context[key].strftime(pattern)


def _of_run(attribute: str) -> Getter:
    return lambda context: getattr(context["dag_run"], attribute)


def _of_task(attribute: str) -> Getter:
    return lambda context: getattr(context["task"], attribute)


def _of_previous_success(attribute: str) -> Getter:
    return lambda context: getattr(context.previous_success(), attribute, None)


def run_params(context: Context) -> dict[str, Any]:
    params = ParamsDict(context["dag"].params)
    params.update(context["task"]._params_for_templates())
    if context["dag_run"].conf and settings.flag("core", "dag_run_conf_overrides_params"):
        params.update(context["dag_run"].conf)
    values = params.validate()
    if values:
        masked_values.mask_from_now(values)
    return values


def _expanded_count(context: Context) -> int | None:
    expansion = context["task"].expansion_id
    return count(context["ti"].topology.graph.expansions[expansion]) if expansion else None


def _next_execution_date(context: Context) -> Any:
    run = context["dag_run"]
    # A triggered run has no place in the schedule, so its previous and next dates are its own.
    if run.external_trigger:
        return run.logical_date
    if not context["dag"].timetable.periodic:
        return None
    interval = DataInterval(run.data_interval_start, run.data_interval_end)
    following = context["dag"].next_dagrun_info(interval, restricted=False)
    return following.logical_date if following else None


def _prev_execution_date(context: Context) -> Any:
    run = context["dag_run"]
    return run.logical_date if run.external_trigger else context["dag"].previous_schedule(run.logical_date)


# The keys that only Airflow 2 has.
_AIRFLOW_2_GETTERS: dict[str, Getter] = {
    "conf": lambda _: conf,
    "test_mode": lambda _: False,
    "execution_date": _of_run("logical_date"),
    "next_execution_date": _next_execution_date,
    "prev_execution_date": _prev_execution_date,
    "prev_execution_date_success": _of_previous_success("logical_date"),
    "next_ds": _formatted("next_execution_date", "%Y-%m-%d"),
    "next_ds_nodash": _formatted("next_execution_date", "%Y%m%d"),
    "prev_ds": _formatted("prev_execution_date", "%Y-%m-%d"),
    "prev_ds_nodash": _formatted("prev_execution_date", "%Y%m%d"),
    "yesterday_ds": _logical("%Y-%m-%d", -1),
    "yesterday_ds_nodash": _logical("%Y%m%d", -1),
    "tomorrow_ds": _logical("%Y-%m-%d", 1),
    "tomorrow_ds_nodash": _logical("%Y%m%d", 1),
    "triggering_dataset_events": lambda context: TriggeringEvents(context["dag_run"], by_uri=True),
}
_GETTERS: dict[str, Getter] = _AIRFLOW_2_GETTERS | {
    "logical_date": _of_run("logical_date"),
    "data_interval_start": _of_run("data_interval_start"),
    "data_interval_end": _of_run("data_interval_end"),
    "ds": _logical("%Y-%m-%d"),
    "ds_nodash": _logical("%Y%m%d"),
    "ts": lambda context: iso(context["dag_run"].record.logical_date),
    "ts_nodash": _logical("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": _logical("%Y%m%dT%H%M%S%z"),
    "prev_data_interval_start_success": _of_previous_success("data_interval_start"),
    "prev_data_interval_end_success": _of_previous_success("data_interval_end"),
    "prev_start_date_success": _of_previous_success("start_date"),
    "prev_end_date_success": _of_previous_success("end_date"),
    "params": run_params,
    "macros": lambda _: macros,
    "var": lambda _: {
        "value": VariableAccessor(deserialize_json=False),
        "json": VariableAccessor(deserialize_json=True),
    },
    "conn": lambda _: ConnectionAccessor(),
    "inlets": _of_task("inlets"),
    "outlets": _of_task("outlets"),
    "inlet_events": lambda context: InletEvents(context["task"].inlets),
    "triggering_asset_events": lambda context: TriggeringEvents(context["dag_run"], by_uri=False),
    "task_state_store": lambda context: TaskStateStore(context["ti"]),
    "map_index_template": _of_task("map_index_template"),
    "expanded_ti_count": _expanded_count,
    "task_reschedule_count": lambda context: context["ti"].record.pokes,
    "task_instance_key_str": lambda context: (
        f"{context['dag'].dag_id}__{context['ti'].task_id}__{context['ds_nodash']}"
    ),
}
# Airflow has had these keys only since 3.3, and older files use the names for values of their own.
_PARTITION_KEYS = frozenset({"partition_key", "partition_date"})
_WITH_PARTITIONS = _GETTERS | {key: _of_run(key) for key in _PARTITION_KEYS}
# A function's parameter with one of these names may be an ordinary parameter, not a key of the context.
ORDINARY_NAMES = frozenset({*_AIRFLOW_2_GETTERS, *_PARTITION_KEYS, "task_state_store"})
KEYS = frozenset(
    {*_WITH_PARTITIONS, "ti", "task_instance", "task", "dag", "dag_run", "run_id", "templates_dict", "outlet_events"}
)


def get_current_context() -> Context:
    if scope.task_context is None:
        raise AirflowException("There is no context here: get_current_context() works only inside a running task.")
    return scope.task_context


@contextlib.contextmanager
def set_current_context(context: Context) -> Iterator[Context]:
    """Lets a test call a function that uses get_current_context()."""
    before, scope.task_context = scope.task_context, context
    try:
        yield context
    finally:
        scope.task_context = before


def context_to_airflow_vars(context: Mapping[str, Any], in_env_var_format: bool = False) -> dict[str, str]:
    # Tests of operators pass an empty context, or a part of one.
    if not (ti := context.get("ti")):
        return {}
    task = getattr(ti, "task", None)
    email = getattr(task, "__dict__", {}).get("email")
    values = {
        "dag_owner": getattr(task, "owner", None),
        "dag_email": email if isinstance(email, str | None) else ",".join(map(str, email)),
        "dag_id": getattr(ti, "dag_id", None),
        "task_id": getattr(ti, "task_id", None),
        "logical_date": context.get("ts"),
        "execution_date": context.get("ts"),
        "try_number": getattr(ti, "try_number", None),
        "dag_run_id": getattr(ti, "run_id", None),
    }
    if policies.in_force:
        for name, text in policies.context_vars(context).items():
            values.setdefault(name.removeprefix("AIRFLOW_CTX_").removeprefix("airflow.ctx."), text)
    return {
        f"AIRFLOW_CTX_{name.upper()}" if in_env_var_format else f"airflow.ctx.{name}": str(value)
        for name, value in values.items()
        if value is not None
    }
