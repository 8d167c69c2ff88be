"""`ti`: one task in one run, as user code sees it."""

import os
import socket
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from datetime import datetime
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from turnout import settings
from turnout.core.backports import Self
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import DEFAULT_POOL
from turnout.core.reasons import Decided
from turnout.core.records import seconds_between
from turnout.core.states import UNMAPPED, TaskKey, TaskState
from turnout.core.task_links import OtherRuns
from turnout.core.task_requests import PullXComs, PushXCom
from turnout.core.values import RETURN_KEY
from turnout.sdk.definition import pinned_code
from turnout.sdk.exceptions import DagRunNotFound, TaskInstanceNotFound
from turnout.sdk.models import transactions
from turnout.sdk.models.base import Column, Related, date_column
from turnout.sdk.runtime import client, xcom_backend, xcom_pulls
from turnout.sdk.runtime.context import Context, set_current_context
from turnout.sdk.runtime.dag_run import DagRun, recorded_date
from turnout.sdk.runtime.task_queries import TaskQueries
from turnout.sdk.runtime.xcom_backend import Place
from turnout.sdk.runtime.xcom_limits import checked_key
from turnout.sdk.runtime.xcom_pulls import MappedResults, Pulled
from turnout.sdk.states import NOTSET, TaskInstanceState
from turnout.sdk.utils.derived import derived

if TYPE_CHECKING:
    import uuid

    from turnout.core.topology import Topology
    from turnout.sdk.definition.base_operator import BaseOperator
    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.models.dags import DagModel


class TaskInstanceKey(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    try_number: int = 1
    map_index: int = UNMAPPED


def _resource(field: str, of_task: Callable[[Any], object]) -> Callable[["TaskInstance"], object]:
    """Reads a field of the try's resources, which the mutation hook may have set, or else the task's own value."""
    return lambda ti: getattr(ti.record.claim, field) if ti.record.claim else ti.task and of_task(ti.task)


class TaskInstance(TaskQueries):
    __tablename__ = "task_instance"
    _key = ("task_id", "dag_id", "run_id", "map_index")

    task_id = Column[str](str)
    dag_id = Column[str](str)
    run_id = Column[str](str)
    map_index = Column[int](int)
    state = Column[TaskInstanceState | None](
        TaskInstanceState, lambda ti: ti.record.state.public and TaskInstanceState(ti.record.state)
    )
    try_number = Column[int](int, lambda ti: ti.record.try_number)
    max_tries = Column[int](int, lambda ti: ti.record.max_tries)
    logical_date = date_column(lambda ti: ti.get_dagrun().logical_date)
    execution_date = date_column(lambda ti: ti.get_dagrun().logical_date)
    start_date = recorded_date("started_at")
    end_date = recorded_date("ended_at")
    duration = Column[float | None](float, lambda ti: seconds_between(ti.record.started_at, ti.record.ended_at))
    queued_dttm = date_column()
    updated_at = date_column()
    hostname = Column[str | None](str, lambda _: socket.gethostname())
    operator = Column[str](str, lambda ti: ti.task and ti.task.task_type)
    pool = Column[str](str, _resource("pool", lambda task: task.pool or DEFAULT_POOL))
    pool_slots = Column[int](int, _resource("slots", lambda task: task.pool_slots))
    queue = Column[str](str, _resource("queue", lambda task: task.queue or settings.text("operators", "default_queue")))
    priority_weight = Column[int](int, _resource("weight", lambda task: task.priority_weight_total))
    note = Column[str | None](str)
    dag_run = Related[DagRun]("dag_run", dag_id="dag_id", run_id="run_id")
    dag_model: "Related[DagModel | None]" = Related("dag", dag_id="dag_id")

    # This is None if the DAG is not loaded, as for an instance that came from a query.
    task: "BaseOperator" = None  # type: ignore[assignment]
    test_mode = False

    # These are set only on the instance that this process is running.
    context: Context
    topology: "Topology"
    log_filepath: str
    decision: Decided | None = None
    other_runs: OtherRuns | None = None
    pushed_return_value: Any = None
    # The stored return values of some unmapped upstream tasks.
    inputs: Mapping[str, str] = MappingProxyType({})

    def __init__(
        self,
        task: "BaseOperator",
        execution_date: datetime | None = None,
        run_id: str | None = None,
        state: str | None = None,
        map_index: int = UNMAPPED,
        dag_version_id: object = None,
    ) -> None:
        """Makes an instance that has none of its stored state until refresh_from_db() is called."""
        self.task, self.dag_id, self.task_id, self.map_index = task, task.dag_id, task.task_id, map_index
        self.record = TaskInstanceRecord(task_id=task.task_id, map_index=map_index, max_tries=task.retries)
        if execution_date and not run_id:
            if not (run := DagRun._first(dag_id=task.dag_id, logical_date=execution_date)):
                raise DagRunNotFound(f"{task.dag_id} has no run for {execution_date}. dag.create_dagrun() makes one.")
            self.dag_run, run.dag, run_id = run, task.get_dag(), run.run_id
        self.run_id = run_id  # type: ignore[assignment]
        if state:
            self.state = TaskInstanceState(state)

    @classmethod
    def of(cls, record: TaskInstanceRecord, dag_run: DagRun) -> "TaskInstance":
        ti = object.__new__(TaskInstance)
        ti.record, ti.task_id, ti.map_index = record, record.task_id, record.map_index
        ti.dag_id, ti.run_id = dag_run.record.dag_id, dag_run.record.run_id
        # These are real attributes, since some code formats messages with vars(ti).
        ti.try_number, ti.max_tries = record.try_number, record.max_tries
        return ti._in(dag_run.dag, dag_run)

    def _in(self, dag: "DAG | None", dag_run: DagRun | None = None) -> Self:
        if dag_run:
            self.dag_run = dag_run
        if dag and dag.has_task(self.task_id):
            self.task = dag.get_task(self.task_id)
            if self._row:
                # The row holds the operator's display name, such as "@task", and this must be its class name.
                self._row = {**self._row, "operator": self.task.task_type}
        return self

    @cached_property
    def record(self) -> TaskInstanceRecord:
        """Builds the record of an instance that came from a query. Any other instance has it set directly."""
        state = TaskState(self.state or "none")
        record = TaskInstanceRecord(task_id=self.task_id, map_index=self.map_index, state=state)
        record.try_number, record.max_tries = self.try_number, self.max_tries
        return record

    def __repr__(self) -> str:
        return f"<TaskInstance: {self.dag_id}.{TaskKey(self.task_id, self.map_index)} {self.run_id} [{self.state}]>"

    @property
    def _is_running_here(self) -> bool:
        return "context" in vars(self)

    def _end(self, state: TaskState, at: float) -> None:
        """Sets the final state for the callbacks, and drops what refresh_from_db() read while the task was running."""
        self.record.state, self.record.ended_at = state, at
        for name in ("state", "end_date", "duration"):
            vars(self).pop(name, None)

    @derived
    def key(self) -> TaskInstanceKey:
        return TaskInstanceKey(self.dag_id, self.task_id, self.run_id, self.try_number, self.map_index)

    @derived
    def id(self) -> "uuid.UUID":
        """Each try has a different id."""
        import uuid

        return uuid.uuid5(uuid.NAMESPACE_URL, repr(self.key))

    @derived
    def bundle_instance(self) -> pinned_code.Bundle:
        return pinned_code.bundle_of(self.task.dag.fileloc)

    @derived
    def job_id(self) -> int | None:
        return self.id.int % 2**31 if self.try_number else None

    @derived
    def pid(self) -> int | None:
        return os.getpid() if self._is_running_here else None

    @derived
    def unixname(self) -> str:
        import getpass

        return getpass.getuser()

    @derived
    def operator_name(self) -> str:
        return self.task.operator_name if self.task else self.operator

    @derived
    def task_display_name(self) -> str:
        return self.task.task_display_name if self.task else self.task_id

    @derived
    def executor_config(self) -> dict[str, Any]:
        return getattr(self.task, "executor_config", {})

    @derived
    def run_as_user(self) -> str | None:
        return getattr(self.task, "run_as_user", None)

    @derived
    def is_mapped(self) -> bool:
        return self.map_index != UNMAPPED

    @derived
    def rendered_map_index(self) -> str | None:
        """This is known only in the task's own process, since the template may use values that the task has set."""
        if not (self._is_running_here and self.is_mapped and (template := self.task.map_index_template)):
            return None
        import jinja2

        try:
            return str(self.task.render_template(template, self.context))
        except jinja2.UndefinedError:
            # This happens in the callback of a task that failed before it set the value.
            return None

    @derived
    def next_method(self) -> str | None:
        """The method that a deferred task goes on with."""
        return self.record.deferral.method if self.record.deferral else None

    @derived
    def prev_attempted_tries(self) -> int:
        return self.try_number

    @derived
    def next_try_number(self) -> int:
        return self.try_number + 1

    def is_eligible_to_retry(self) -> bool:
        return bool(self.task.retries if self.task else self.max_tries) and self.try_number <= self.max_tries

    @derived
    def log_url(self) -> str:
        return self._url(f"tasks/{_quoted(self.task_id)}?attempt={self.try_number}")

    @derived
    def mark_success_url(self) -> str:
        """The URL of a page that asks for confirmation before it marks the task."""
        return self._url(f"revise?action=success&task={_quoted(self.task_id)}")

    def _url(self, page: str) -> str:
        return f"{self._run_url()}/{page}{f'&map_index={self.map_index}' if self.is_mapped else ''}"

    def _form_url(self, query: str, base_url: str | None) -> str:
        return f"{self._run_url(base_url)}/tasks/{_quoted(self.task_id)}/required_actions?{query}"

    def _run_url(self, base_url: str | None = None) -> str:
        base_url = base_url or settings.text("api", "base_url")
        return f"{base_url.rstrip('/')}/dags/{_quoted(self.dag_id)}/runs/{_quoted(self.run_id)}"

    def get_dagrun(self, session: object = None) -> DagRun:
        if not (run := self.dag_run):
            raise DagRunNotFound(f"{self.dag_id} has no run {self.run_id}. dag.create_dagrun() makes one.")
        run.dag = run.dag or (self.task.get_dag() if self.task else None)
        self.dag_run = run
        return run

    def current_state(self, session: object = None) -> TaskInstanceState | None:
        return (self._as_stored(session) or self).state

    def set_state(self, state: str | None, session: object = None) -> bool:
        """Marks the task with the state or, for None, clears it. Returns whether the state changed."""
        if state == self.state:
            return False
        if not self._store(session, state=state and TaskInstanceState(state)):
            raise TaskInstanceNotFound(f"{self.dag_id} has no run {self.run_id} with the task {self.record.key}.")
        return True

    def error(self, session: object = None) -> None:
        self._store(None, state=TaskInstanceState.FAILED)

    def get_template_context(self, session: object = None, ignore_param_exceptions: bool = True) -> Context:
        if self._is_running_here:
            return self.context
        self.get_dagrun()
        return Context.of(self)

    def render_templates(self, context: Context | None = None, jinja_env: Any = None) -> "BaseOperator":
        needs_items = client.is_script() and self.task.expansion_id
        with client.script("ti.render_templates()").serving_items(self) if needs_items else nullcontext():
            context = context or self.get_template_context()
            with set_current_context(context) if needs_items else nullcontext():
                self.task.render_template_fields(context, *filter(None, [jinja_env]))
        return self.task

    def dry_run(self) -> None:
        self.task = self.task.prepare_for_execution()
        self.render_templates().dry_run()

    def run(self, *_: Any, mark_success: bool = False, test_mode: bool = False, **_ignoring: Any) -> None:
        """For tests: runs one try in this process, whatever the state of this task and of its upstream tasks."""
        if mark_success:
            self.set_state(TaskInstanceState.SUCCESS)
        else:
            client.script("ti.run()").run_task(self, test_mode=test_mode)

    _run_raw_task = run

    def clear_xcom_data(self, session: object = None) -> None:
        with transactions.joining(session) as transaction:
            transactions.delete(transaction, "xcom", transactions.exactly(self._identity))

    def xcom_push(self, key: str, value: Any, execution_date: datetime | None = None, session: object = None) -> None:
        if execution_date and execution_date < self.logical_date:
            raise ValueError(f"An XCom cannot be for {execution_date}, which is before its run's {self.logical_date}.")
        if not self._is_running_here:
            row = self._identity | {"key": checked_key(key)}
            return transactions.replace("xcom", row, {"value": self._stored_xcom(key, value)}, session)
        client.send(PushXCom(self.record.key, checked_key(key), self._stored_xcom(key, value)))
        if key == RETURN_KEY:
            self.pushed_return_value = value
        return None

    def _stored_xcom(self, key: str, value: Any) -> str:
        return xcom_backend.store(value, Place(self.dag_id, self.run_id, self.task_id, self.map_index, str(key)))

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = RETURN_KEY,
        include_prior_dates: bool = False,
        session: object = None,
        *,
        map_indexes: int | Iterable[int] | None = None,
        default: Any = NOTSET,
        run_id: str | None = None,
    ) -> Any:
        """Returns one value for one task, a list for several tasks or indexes, and a sequence for a mapped task."""
        dag = self.task.get_dag() if self.task else self.get_dagrun().dag
        is_dialect_2 = dag is not None and dag.dialect == 2
        if task_ids is None and not is_dialect_2:
            task_ids, map_indexes = self.task_id, self.map_index if map_indexes is None else map_indexes
        tasks = None if task_ids is None else (task_ids,) if isinstance(task_ids, str) else tuple(task_ids)
        indexes = (
            None if map_indexes is None else (map_indexes,) if isinstance(map_indexes, int) else tuple(map_indexes)
        )
        key = None if key is None else str(key)
        request = PullXComs(dag_id or self.dag_id, run_id or self.run_id, tasks, key, indexes, include_prior_dates)
        pulled = xcom_pulls.pull(request)
        fallback = None if default is NOTSET else default
        if tasks is None:
            return pulled[-1].value() if pulled else fallback

        found: dict[str, dict[int, Pulled]] = {task_id: {} for task_id in tasks}
        for each in pulled:
            found[each.record.task_id][each.record.map_index] = each
        if isinstance(task_ids, str) and (map_indexes is None or isinstance(map_indexes, int)):
            values = found[task_ids]
            if map_indexes is None and UNMAPPED not in values:
                is_own_dag = dag is not None and request.dag_id == self.dag_id and dag.has_task(task_ids)
                if values or (default is NOTSET and dag and is_own_dag and dag.get_task(task_ids).expansion_id):
                    return MappedResults([values[index] for index in sorted(values)])
            return next(iter(values.values())).value() if len(values) == 1 else fallback
        return [
            found[task_id][index].value() if index in found[task_id] else fallback
            for task_id in tasks
            for index in (indexes if indexes is not None else sorted(found[task_id]) or [UNMAPPED])
            # Airflow 2 leaves out missing values, and Airflow 3 puts the default in their place.
            if index in found[task_id] or not is_dialect_2
        ]


def clear_task_instances(
    tis: Iterable[TaskInstance], session: object = None, *_: Any, dag_run_state: object = "queued", **__: Any
) -> None:
    """Clears the instances so that they run again. A run that has ended is queued again."""
    if dag_run_state is False:
        raise ValueError("Clearing a task always lets its run go on. Leave out dag_run_state=False.")
    cleared = list(tis)
    transactions.update(TaskInstance.__tablename__, {"state": None}, [ti._identity for ti in cleared], session)
    for ti in cleared:
        ti._remember({"state": None})


def _quoted(name: str) -> str:
    from urllib.parse import quote

    return quote(name, safe="")
