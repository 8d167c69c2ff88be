"""The DAG."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from turnout import interpreters, settings
from turnout.core import topology
from turnout.core.backports import Self
from turnout.core.errors import did_you_mean
from turnout.core.graph import Location
from turnout.sdk import dates
from turnout.sdk.definition import arguments, pinned_code, scope, subsets
from turnout.sdk.definition.base_operator import BaseOperator, Callbacks
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.definition.ids import TakenIds, validate_key
from turnout.sdk.definition.params import DagParam, ParamsDict
from turnout.sdk.definition.task_group import TaskGroup
from turnout.sdk.exceptions import AirflowDagCycleException, TaskNotFound
from turnout.sdk.runtime import client
from turnout.sdk.runtime.dag_history import DagHistory
from turnout.sdk.states import NOTSET
from turnout.sdk.timetables import dag_schedule
from turnout.sdk.timetables.base import DagRunInfo, DataInterval
from turnout.sdk.utils.derived import derived
from turnout.sdk.utils.logging_mixin import LoggingMixin

if TYPE_CHECKING:
    import jinja2

    from turnout.sdk.decorators.task import TaskDecorators
    from turnout.sdk.notify.deadlines import DeadlineAlert
    from turnout.sdk.runtime.dag_run import DagRun

# These arguments are kept as attributes, but do not affect the run.
DESCRIPTIVE: dict[str, Any] = dict.fromkeys(["doc_md", "owner_links", "default_view", "orientation", "full_filepath"])
# Airflow acts on these arguments and Turnout does not. docs/compatibility.md lists them.
NOT_ACTED_ON: dict[str, Any] = {
    "allowed_run_types": None,
    "disable_bundle_versioning": False,
}


class DAG(DagHistory, LoggingMixin):
    start_date = dates.DateAttribute()
    end_date = dates.DateAttribute()
    _start_date: datetime | None
    _end_date: datetime | None
    # The SubDagOperator that runs this DAG sets this.
    parent_dag: "DAG | None" = None

    def __init__(
        self,
        dag_id: str,
        description: str | None = None,
        schedule: Any = NOTSET,
        *,
        start_date: datetime | str | None = None,
        end_date: datetime | str | None = None,
        catchup: bool | None = None,
        default_args: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Iterable[str] | None = None,
        max_active_tasks: int | None = None,
        max_active_runs: int | None = None,
        dagrun_timeout: timedelta | None = None,
        fail_fast: bool = False,
        on_success_callback: Callbacks = None,
        on_failure_callback: Callbacks = None,
        deadline: "DeadlineAlert | list[DeadlineAlert] | None" = None,
        max_consecutive_failed_dag_runs: int | None = None,
        is_paused_upon_creation: bool | None = None,
        template_searchpath: str | Iterable[str] | None = None,
        template_undefined: "type[jinja2.Undefined] | None" = None,
        user_defined_macros: Mapping[str, Any] | None = None,
        user_defined_filters: Mapping[str, Any] | None = None,
        jinja_environment_kwargs: Mapping[str, Any] | None = None,
        render_template_as_native_obj: bool = False,
        dag_display_name: str | None = None,
        auto_register: bool = True,
        rerun_with_latest_version: bool | None = None,
        access_control: Mapping[str, Any] | None = None,
        # Airflow 2's names.
        schedule_interval: Any = NOTSET,
        timetable: Any = None,
        concurrency: int | None = None,
        fail_stop: bool = False,
        sla_miss_callback: Any = None,
        **passive: Any,
    ) -> None:
        defaults = DESCRIPTIVE | NOT_ACTED_ON
        for name in passive.keys() - defaults.keys():
            known = [*arguments.named_parameters(DAG), *defaults]
            raise TypeError(f"DAG has no argument {name!r}.{did_you_mean(name, known) or ' Remove it.'}")
        self.__dict__.update(defaults | passive)
        validate_key(dag_id, what="dag_id")
        self.dag_id = dag_id
        self.dag_display_name = dag_display_name or dag_id
        self.description = description
        if isinstance(tags, str):
            raise TypeError(f"tags must be a list: tags=[{tags!r}].")
        self.defined_at = scope.user_location()
        self.fileloc = os.path.abspath(self.defined_at.file)
        self.auto_register = auto_register

        self.default_args = dict(default_args or {})
        self.params = ParamsDict(params)
        self.params.update(ParamsDict(self.default_args.pop("params", None)))

        schedules = [given for given in (schedule, schedule_interval, timetable or NOTSET) if given is not NOTSET]
        # DAG factories pass None for the schedule arguments that they do not use.
        schedules = [given for given in schedules if given is not None] or schedules[:1]
        if len(schedules) > 1:
            raise ValueError("Give a DAG only one of schedule, schedule_interval and timetable.")
        self.dialect: Literal[2, 3] = 2 if schedule_interval is not NOTSET else _configured_dialect()
        self.tags: Any = list(tags or ()) if self.dialect == 2 else set(tags or ())
        self.owner_links: dict[str, str] = passive.get("owner_links") or {}
        self.schedule = schedules[0] if schedules else timedelta(days=1) if self.dialect == 2 else None
        self.start_date = dates.as_date(start_date or self.default_args.get("start_date"), "start_date")
        self.end_date = dates.as_date(end_date or self.default_args.get("end_date"), "end_date")
        self.timetable = dag_schedule.timetable_for(self.schedule, self.timezone, self.dialect)
        self.timetable.validate()
        if catchup is None:
            is_set = settings.lookup("scheduler", "catchup_by_default") is not None
            catchup = settings.flag("scheduler", "catchup_by_default") if is_set else self.dialect == 2
        self.catchup = catchup
        self.is_paused_upon_creation = is_paused_upon_creation

        self.max_active_tasks = _limit(max_active_tasks, concurrency, "max_active_tasks")
        self.max_active_runs = _limit(max_active_runs, None, "max_active_runs")
        if (most := self.timetable.active_runs_limit) and self.max_active_runs > most:
            if max_active_runs is not None:
                raise ValueError(f"The schedule {self.timetable.summary} needs max_active_runs={most} or less.")
            self.max_active_runs = most
        self.dagrun_timeout = dates.as_timedelta(dagrun_timeout, "dagrun_timeout") if dagrun_timeout else None
        self.fail_fast = fail_fast or fail_stop
        self.rerun_with_latest_version = rerun_with_latest_version
        self.access_control = access_control
        self.on_success_callback = on_success_callback
        self.on_failure_callback = on_failure_callback
        self.sla_miss_callback = sla_miss_callback
        self.deadline = arguments.as_list(deadline) or None
        if max_consecutive_failed_dag_runs is None:
            max_consecutive_failed_dag_runs = settings.integer("core", "max_consecutive_failed_dag_runs_per_dag")
        self.max_consecutive_failed_dag_runs = max_consecutive_failed_dag_runs

        self.template_searchpath = [os.fspath(path) for path in arguments.as_list(template_searchpath)] or None
        self.template_undefined = template_undefined
        self.user_defined_macros = user_defined_macros
        self.user_defined_filters = user_defined_filters
        self.jinja_environment_kwargs = jinja_environment_kwargs
        self.render_template_as_native_obj = render_template_as_native_obj

        self.task_dict: dict[str, BaseOperator] = {}
        self.task_group_dict: dict[str, TaskGroup] = {}
        self.edge_info: dict[str, dict[str, dict[str, Any]]] = {}
        self.edges_made_at: dict[tuple[str, str], Location] = {}
        self.taken_ids = TakenIds()
        self.task_group = TaskGroup(None, dag=self)
        self._max_tasks = settings.integer("turnout", "max_tasks_per_dag")

    arguments.declare(__init__, DESCRIPTIVE | NOT_ACTED_ON)

    def __repr__(self) -> str:
        return f"<DAG: {self.dag_id}>"

    def __enter__(self) -> Self:
        scope.open_dags.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        scope.open_dags.pop()
        if self.auto_register and scope.registered_dags is not None:
            scope.registered_dags.append((self, scope.running_module()))

    @property
    def schedule_interval(self) -> Any:
        return self.schedule

    @property
    def concurrency(self) -> int:
        return self.max_active_tasks

    @derived
    def fail_stop(self) -> bool:
        return self.fail_fast

    @derived
    def safe_dag_id(self) -> str:
        return self.dag_id.replace(".", "__dot__")

    @derived
    def relative_fileloc(self) -> Path | str:
        path, folder = Path(self.fileloc), pinned_code.root_of(self.fileloc)
        relative = path.relative_to(folder) if path.is_relative_to(folder) else path
        return relative if self.dialect == 2 else str(relative)

    @derived
    def filepath(self) -> str:
        return str(self.relative_fileloc)

    @derived
    def has_on_success_callback(self) -> bool:
        return bool(self.on_success_callback)

    @derived
    def has_on_failure_callback(self) -> bool:
        return bool(self.on_failure_callback)

    @property
    def timezone(self) -> tzinfo:
        return (self._start_date and self._start_date.tzinfo) or dates.default_timezone()

    @property
    def folder(self) -> str:
        return os.path.dirname(self.fileloc)

    @property
    def owner(self) -> str:
        return ", ".join(sorted({task.owner for task in self.tasks}))

    @property
    def tasks(self) -> list[BaseOperator]:
        return list(self.task_dict.values())

    @property
    def task_ids(self) -> list[str]:
        return list(self.task_dict)

    @property
    def task_count(self) -> int:
        return len(self.task_dict)

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.upstream_task_ids]

    @property
    def leaves(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.downstream_task_ids]

    @property
    def teardowns(self) -> list[BaseOperator]:
        return [task for task in self.tasks if task.is_teardown]

    @derived
    def is_subdag(self) -> bool:
        return self.parent_dag is not None

    @derived
    def subdags(self) -> "list[DAG]":
        """The subdags at any depth."""
        return [each for child in filter(None, map(self._subdag_of, self.tasks)) for each in (child, *child.subdags)]

    @staticmethod
    def _subdag_of(task: BaseOperator) -> "DAG | None":
        return subdag if isinstance(subdag := vars(task).get("subdag"), DAG) else None

    @property
    def task(self) -> "TaskDecorators":
        from turnout.sdk.decorators.task import TaskDecorators

        return TaskDecorators(dag=self)

    def next_dagrun_info(
        self, last_automated_dagrun: DataInterval | DagRunInfo | None = None, *, restricted: bool = True
    ) -> DagRunInfo | None:
        last = last_automated_dagrun
        interval = last.data_interval if isinstance(last, DagRunInfo) else last
        return dag_schedule.next_info(self, interval, restricted=restricted)

    def iter_dagrun_infos_between(
        self, earliest: datetime | None, latest: datetime, *, align: bool = True
    ) -> Iterator[DagRunInfo]:
        return dag_schedule.infos_between(self, earliest, latest, align=align)

    def get_run_dates(self, start_date: datetime, end_date: datetime | None = None) -> "list[dates.DateTime]":
        infos = self.iter_dagrun_infos_between(start_date, end_date or dates.utcnow())
        return [info.logical_date or info.run_after for info in infos]

    def infer_automated_data_interval(self, logical_date: datetime) -> DataInterval:
        start = dates.coerce_datetime(logical_date)
        info = next(self.iter_dagrun_infos_between(start, start), None)
        return (info and info.data_interval) or DataInterval(start, self.following_schedule(start) or start)

    def following_schedule(self, dttm: datetime) -> "dates.DateTime | None":
        return dag_schedule.following(self.timetable, dttm)

    def previous_schedule(self, dttm: datetime) -> "dates.DateTime | None":
        return dag_schedule.previous(self.timetable, dttm)

    def param(self, name: str, default: Any = NOTSET) -> DagParam:
        return DagParam(self, name, default)

    def has_task(self, task_id: str) -> bool:
        return task_id in self.task_dict

    def has_task_group(self, task_group_id: str) -> bool:
        return task_group_id in self.task_group_dict

    def get_task(self, task_id: str) -> BaseOperator:
        if task_id not in self.task_dict:
            raise TaskNotFound(f"The DAG {self.dag_id} has no task {task_id!r}.{did_you_mean(task_id, self.task_dict)}")
        return self.task_dict[task_id]

    def add_task(self, task: BaseOperator) -> None:
        if task._dag is self:
            return
        if task._dag is not None:
            raise RuntimeError(f"{task!r} is in the DAG {task.dag_id}, so it cannot be used in {self.dag_id} too.")
        if len(self.task_dict) >= self._max_tasks:
            raise ValueError(
                f"The DAG {self.dag_id} has more than {self._max_tasks:,} tasks. "
                "Split it, or raise [turnout] max_tasks_per_dag."
            )
        self.taken_ids.take(task.task_id, scope.user_location())
        task._dag = self
        task.task_group = task.task_group or self.task_group
        self.task_dict[task.task_id] = task.task_group.children[task.task_id] = task

    def add_tasks(self, tasks: Iterable[BaseOperator]) -> None:
        for task in tasks:
            self.add_task(task)

    def set_dependency(self, upstream_task_id: str, downstream_task_id: str) -> None:
        self.get_task(upstream_task_id).set_downstream(self.get_task(downstream_task_id))

    def get_edge_info(self, upstream_task_id: str, downstream_task_id: str) -> dict[str, Any]:
        return self.edge_info.get(upstream_task_id, {}).get(downstream_task_id, {})

    def set_edge_info(self, upstream_task_id: str, downstream_task_id: str, info: dict[str, Any]) -> None:
        self.edge_info.setdefault(upstream_task_id, {})[downstream_task_id] = info

    def topological_sort(self) -> tuple[BaseOperator, ...]:
        try:
            order = topology.sort({task.task_id: task.upstream_task_ids for task in self.tasks})
        except topology.Cycle as cycle:
            message = f"The DAG {self.dag_id} has a cycle: {cycle}. Remove one of these dependencies."
            raise AirflowDagCycleException(message) from cycle
        return tuple(self.task_dict[task_id] for task_id in order)

    def partial_subset(
        self,
        task_ids_or_regex: Any = None,
        include_downstream: bool = False,
        include_upstream: bool = True,
        include_direct_upstream: bool = False,
        *,
        task_ids: Any = None,
    ) -> Self:
        """Returns a copy with only some tasks. A string is a regular expression or, in dialect 3, a part of an id."""
        named = task_ids if task_ids_or_regex is None else task_ids_or_regex
        return subsets.subset(self, named, include_downstream, include_upstream, include_direct_upstream)

    sub_dag = partial_subset

    def resolve_template_files(self) -> None:
        for task in self.tasks:
            task.resolve_template_files()

    def cli(self) -> None:
        """Makes `python my_dag.py tasks list` run `turnout tasks list my_dag` on this file."""
        if len(words := sys.argv[1:]) < 2 or words[0] not in ("dags", "tasks"):
            sys.exit(
                f"Give a command of `turnout dags` or `turnout tasks`, without the DAG's id: {sys.argv[0]} dags test"
            )
        command = [*words[:2], self.dag_id, *words[2:], "--subdir", self.fileloc]
        interpreters.server_command("turnout", *command).execute()

    def check_cycle(self) -> None:
        self.topological_sort()

    def validate(self) -> None:
        try:
            freeze(self)
        except scope.DefinitionError as wrapper:
            raise wrapper.error from None

    def get_template_env(self, *, force_sandboxed: bool = False) -> "jinja2.Environment":
        from turnout.sdk.templates import jinja

        return jinja.environment(self, native=self.render_template_as_native_obj and not force_sandboxed)

    def test(
        self,
        execution_date: datetime | None = None,
        run_conf: dict[str, Any] | None = None,
        *,
        logical_date: datetime | None = None,
        run_after: datetime | None = None,
        conn_file_path: str | None = None,
        variable_file_path: str | None = None,
        mark_success_pattern: Any = None,
        use_executor: bool = False,
    ) -> "DagRun | None":
        """Runs the DAG now, as `turnout run` would, and returns the finished run."""
        from turnout.sdk.runtime.secrets_backends import from_files

        date = logical_date or execution_date or run_after
        with from_files(variable_file_path, conn_file_path):
            # A file may call dag.test() at its top level, and Turnout's import of it must not start a run.
            if not client.is_script():
                return None
            backend = client.script("dag.test()")
            return backend.test_dag(self, logical_date=date, conf=run_conf, mark_success=mark_success_pattern)


def check_cycle(dag: DAG) -> None:
    dag.check_cycle()


def _configured_dialect() -> Literal[2, 3]:
    dialect = settings.integer("turnout", "dialect")
    if dialect not in (2, 3):
        raise ValueError(f"The setting [turnout] dialect is {dialect}, but must be 2 or 3.")
    return 2 if dialect == 2 else 3


def _limit(given: int | None, old_name: int | None, name: str) -> int:
    given = old_name if given is None else given
    limit = settings.integer("core", f"{name}_per_dag") if given is None else arguments.whole_number(given, name)
    if limit < 1:
        raise ValueError(f"{name} is {limit}, so nothing could ever run. Make it at least 1, or pause the DAG.")
    return limit
