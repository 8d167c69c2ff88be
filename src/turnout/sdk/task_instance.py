"""`ti`: one task in one run, as user code sees it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from turnout import settings
from turnout.core.events import Instance
from turnout.core.questions import ListTasks, PullXComs, PushXCom
from turnout.core.reasons import Decided
from turnout.core.records import XComRecord
from turnout.core.states import UNMAPPED
from turnout.core.values import RETURN_KEY
from turnout.sdk import link
from turnout.sdk.dag_run import DagRun, RecordedDate
from turnout.sdk.serialization import decode, encode
from turnout.sdk.states import NOTSET, TaskInstanceState

if TYPE_CHECKING:
    import pendulum

    from turnout.core.topology import Topology
    from turnout.sdk.base_operator import BaseOperator
    from turnout.sdk.context import Context

# As in Airflow. PostgreSQL could not index a much longer one.
_LONGEST_KEY = 512


class TaskInstanceKey(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    try_number: int = 1
    map_index: int = UNMAPPED


class MappedResults(Sequence[Any]):
    """The outputs of a mapped task, in order of index. Indexes that stored nothing are left out."""

    def __init__(self, stored: Sequence[str]) -> None:
        self._stored = stored

    def __len__(self) -> int:
        return len(self._stored)

    @overload
    def __getitem__(self, position: int) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> list[Any]: ...
    def __getitem__(self, position: int | slice) -> Any:
        stored = self._stored[position]
        return decode(stored) if isinstance(stored, str) else [decode(each) for each in stored]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple | MappedResults) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


@cache
def _max_xcom_bytes() -> int:
    return settings.integer("turnout", "max_xcom_bytes")


def stored_form(value: object) -> str:
    stored, limit = encode(value), _max_xcom_bytes()
    if len(stored) > limit:
        raise ValueError(
            f"This value takes {len(stored):,} bytes, and the limit for one XCom is {limit:,}. Write it to a file or "
            "a table and pass on where it is, or raise [turnout] max_xcom_bytes."
        )
    return stored


class TaskInstance:
    start_date = RecordedDate("started_at")
    end_date = RecordedDate("ended_at")

    # Only on the instance that this process is running.
    context: "Context"
    topology: "Topology"
    log_filepath: str
    # The stored return values of some unmapped upstream tasks.
    inputs: Mapping[str, str] = MappingProxyType({})

    def __init__(self, record: Instance | None = None, dag_run: DagRun | None = None, /, *_: Any, **__: Any) -> None:
        if not isinstance(record, Instance) or not dag_run:
            raise TypeError("Turnout has no database models. Get a task's instance by dag_run.get_task_instance(id).")
        self.record = record
        self.dag_run = dag_run
        self.dag_id = dag_run.dag_id
        self.run_id = dag_run.run_id
        self.task_id = record.task_id
        self.map_index = record.map_index
        self.try_number = record.try_number
        self.max_tries = record.max_tries
        self.decision: Decided | None = None
        self.pushed_return_value: Any = None
        if dag_run.dag and dag_run.dag.has_task(self.task_id):
            self.task: BaseOperator = dag_run.dag.get_task(self.task_id)

    def __repr__(self) -> str:
        return f"<TaskInstance: {self.dag_id}.{self.record.key} {self.run_id} [{self.state}]>"

    @property
    def state(self) -> TaskInstanceState | None:
        return TaskInstanceState(state) if (state := self.record.state.public) else None

    def current_state(self) -> TaskInstanceState | None:
        now = self.dag_run.get_task_instance(self.task_id, map_index=self.map_index)
        return (now or self).state

    @property
    def key(self) -> TaskInstanceKey:
        return TaskInstanceKey(self.dag_id, self.task_id, self.run_id, self.try_number, self.map_index)

    @property
    def logical_date(self) -> "pendulum.DateTime":
        return self.dag_run.logical_date

    execution_date = logical_date

    @property
    def duration(self) -> float | None:
        started_at, ended_at = self.record.started_at, self.record.ended_at
        return None if started_at is None or ended_at is None else ended_at - started_at

    @property
    def operator(self) -> str:
        return self.task.task_type

    @property
    def task_display_name(self) -> str:
        return self.task.task_display_name

    @property
    def hostname(self) -> str:
        import socket

        return socket.gethostname()

    @property
    def log_url(self) -> str:
        from urllib.parse import quote

        path = f"/dags/{quote(self.dag_id)}/runs/{quote(self.run_id, safe='')}/tasks/{quote(self.task_id)}"
        index = "" if self.map_index == UNMAPPED else f"&map_index={self.map_index}"
        return f"{settings.text('api', 'base_url').rstrip('/')}{path}?attempt={self.try_number}{index}"

    def get_dagrun(self) -> DagRun:
        return self.dag_run

    def get_previous_dagrun(self, state: str | None = None) -> DagRun | None:
        return self.dag_run.get_previous_dagrun(state)

    def get_previous_ti(self, state: str | None = None) -> "TaskInstance | None":
        run = self.get_previous_dagrun(state)
        return run.get_task_instance(self.task_id, map_index=self.map_index) if run else None

    @staticmethod
    def get_task_states(
        dag_id: str, run_ids: Iterable[str], task_ids: Collection[str] | None = None, map_index: int | None = None
    ) -> dict[str, dict[str, str | None]]:
        """By run, and then by `task_id`, or `task_id_index` if mapped. Providers' triggers ask before they cancel."""
        return {
            run_id: {
                each.task_id if each.map_index == UNMAPPED else f"{each.task_id}_{each.map_index}": each.state.public
                for each in link.ask(ListTasks(dag_id, run_id), list[Instance])
                if (task_ids is None or each.task_id in task_ids) and map_index in (None, each.map_index)
            }
            for run_id in run_ids
        }

    def get_template_context(self) -> "Context":
        return self.context

    def render_templates(self, context: "Context | None" = None) -> "BaseOperator":
        self.task.render_template_fields(context or self.context)
        return self.task

    def xcom_push(self, key: str, value: Any) -> None:
        if len(str(key)) > _LONGEST_KEY:
            raise ValueError(f"An XCom's key may have {_LONGEST_KEY} characters, and this one has {len(str(key))}.")
        if "\0" in str(key):
            raise ValueError(f"The XCom key {key!r} holds a NUL, which a database cannot store.")
        link.tell(PushXCom(self.record.key, str(key), stored_form(value)))
        if key == RETURN_KEY:
            self.pushed_return_value = value

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = RETURN_KEY,
        include_prior_dates: bool = False,
        *,
        map_indexes: int | Iterable[int] | None = None,
        default: Any = NOTSET,
        run_id: str | None = None,
    ) -> Any:
        """One value for one task; a list for several tasks or indexes; a sequence for a mapped task."""
        dag = self.dag_run.dag
        is_dialect_2 = dag is not None and dag.dialect == 2
        if task_ids is None and not is_dialect_2:
            task_ids, map_indexes = self.task_id, self.map_index if map_indexes is None else map_indexes
        tasks = None if task_ids is None else (task_ids,) if isinstance(task_ids, str) else tuple(task_ids)
        indexes = (
            None if map_indexes is None else (map_indexes,) if isinstance(map_indexes, int) else tuple(map_indexes)
        )
        key = None if key is None else str(key)
        question = PullXComs(dag_id or self.dag_id, run_id or self.run_id, tasks, key, indexes, include_prior_dates)
        records = link.ask(question, list[XComRecord])
        fallback = None if default is NOTSET else default
        if tasks is None:
            return decode(records[-1].value) if records else fallback

        found: dict[str, dict[int, str]] = {task_id: {} for task_id in tasks}
        for record in records:
            found[record.task_id][record.map_index] = record.value
        if isinstance(task_ids, str) and (map_indexes is None or isinstance(map_indexes, int)):
            values = found[task_ids]
            if map_indexes is None and UNMAPPED not in values:
                is_own_dag = dag is not None and question.dag_id == self.dag_id and dag.has_task(task_ids)
                if values or (default is NOTSET and dag and is_own_dag and dag.get_task(task_ids).expansion_id):
                    return MappedResults([values[index] for index in sorted(values)])
            return decode(*values.values()) if len(values) == 1 else fallback
        return [
            decode(found[task_id][index]) if index in found[task_id] else fallback
            for task_id in tasks
            for index in (indexes if indexes is not None else sorted(found[task_id]) or [UNMAPPED])
            # Airflow 2 closes the gaps; Airflow 3 keeps each value in its place.
            if index in found[task_id] or not is_dialect_2
        ]
