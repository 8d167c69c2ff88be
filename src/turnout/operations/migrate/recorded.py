"""Airflow's DAGs, runs and task instances, as its tables have them in any release."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from turnout.core import timetables
from turnout.core.errors import UserError, did_you_mean
from turnout.core.states import TaskKey
from turnout.core.timetables import Interval
from turnout.operations.migrate.installation import Installation

AIRFLOWS_EXAMPLE = re.compile(r"/airflow/(providers/.+/)?example_dags/")

_RUNS_IN_A_PAGE = 500
_TASKS_IN_A_BATCH = 5000
# The XCom in which a branch or a short circuit says what it has chosen.
_CHOICE_KEY = "skipmixin_key"
_OF_RUN = "ti.dag_id = r.dag_id AND ti.run_id = r.run_id"
# Every query starts from the runs, since only some tables can be searched by run alone.
_TASKS = f"dag_run r JOIN task_instance ti ON {_OF_RUN}"


class Dag(Struct, array_like=True):
    dag_id: str
    is_paused: bool | None = True
    is_active: bool | None = False
    path: str | None = None
    runs: int = 0

    @property
    def has_own_file(self) -> bool:
        """Whether Airflow has it from a file of the team's, which is still there."""
        return bool(self.is_active) and not AIRFLOWS_EXAMPLE.search(self.path or "")


class Run(Struct, array_like=True):
    id: int
    run_id: str
    state: str | None
    run_type: str
    logical_date: float
    interval_start: float | None
    interval_end: float | None
    run_after: float | None
    queued_at: float | None
    started_at: float | None
    ended_at: float | None
    # A pickle in Airflow 2, and JSON in Airflow 3.
    conf: str | None
    triggered_by: str | None
    user: str | None
    note: str | None
    log_template_id: int | None
    # It names the version of the DAG, as `History.version_of` does.
    version: str | None
    times_cleared: int | None
    tasks: int
    tasks_updated_at: float | None
    noted_at: float | None
    # When any note of the run or of its tasks was last edited.
    notes_updated_at: float = 0.0

    @property
    def has_ended(self) -> bool:
        return self.state in ("success", "failed")

    def interval(self, schedule: timetables.Schedule) -> Interval:
        if self.interval_start is not None and self.interval_end is not None:
            return Interval(self.interval_start, self.interval_end)
        # Runs from before Airflow 2.2 have none. Theirs lasted until the schedule's next tick.
        start = self.logical_date
        if isinstance(schedule, timetables.Intervals) and self.run_after is None:
            return Interval(start, end if math.isfinite(end := timetables.ticks_of(schedule).after(start)) else start)
        return Interval(start, start)


class Task(Struct, array_like=True):
    run: int
    task_id: str
    map_index: int
    state: str | None
    try_number: int | None
    max_tries: int | None
    started_at: float | None
    ended_at: float | None
    updated_at: float | None
    operator: str | None
    note: str | None
    noted_at: float | None
    items: int | None

    @property
    def key(self) -> TaskKey:
        return TaskKey(self.task_id, self.map_index)


class EarlierTry(Struct, array_like=True):
    run: int
    task_id: str
    map_index: int
    # Before Airflow 2.10, only failures were kept, and without their numbers.
    try_number: int | None
    state: str | None
    started_at: float | None
    ended_at: float | None


class XCom(Struct, array_like=True):
    run: int
    task_id: str
    map_index: int
    key: str
    at: float
    value: str | None


class StoredChoice(NamedTuple):
    """The two XComs of a branch or a short circuit, as stored."""

    choice: str | None
    returned: str | None


class RunWithTasks(NamedTuple):
    run: Run
    tasks: list[Task]
    choices: Mapping[TaskKey, StoredChoice]


class History:
    def __init__(self, airflow: Installation) -> None:
        self.airflow = airflow
        self._is_3 = airflow.major == 3

    @cached_property
    def dags(self) -> dict[str, Dag]:
        """Those that Airflow lists, and those of which only runs are left."""
        query = f"SELECT dag_id, is_paused, {'NOT is_stale' if self._is_3 else 'is_active'}, fileloc FROM dag"
        found = {dag.dag_id: dag for dag in self.airflow.stream(Dag, query)}
        for dag_id, count in self.airflow.stream(tuple[str, int], "SELECT dag_id, count(*) FROM dag_run GROUP BY 1"):
            found.setdefault(dag_id, Dag(dag_id)).runs = count
        return dict(sorted(found.items()))

    def chosen(self, dag_ids: Collection[str]) -> list[Dag]:
        """With their subdags. No id stands for all."""
        for dag_id in dag_ids:
            if dag_id not in self.dags:
                raise UserError(f"Airflow has no DAG {dag_id!r}.{did_you_mean(dag_id, self.dags)}")
        wanted = set(dag_ids)
        if wanted and self.airflow.has("dag", "root_dag_id"):
            wanted.update(self.airflow.column("SELECT dag_id FROM dag WHERE root_dag_id IN :ids", ids=list(wanted)))
        return [dag for dag_id, dag in self.dags.items() if not wanted or dag_id in wanted]

    def runs(self, dag_id: str) -> Iterator[list[Run]]:
        """In pages, in the order in which they were made."""
        query = "SELECT id FROM dag_run WHERE dag_id = :dag_id ORDER BY id"
        ids = array("q", (each for (each,) in self.airflow.stream(tuple[int], query, dag_id=dag_id)))
        for start in range(0, len(ids), _RUNS_IN_A_PAGE):
            yield self._runs(ids[start : start + _RUNS_IN_A_PAGE].tolist())

    def last_scheduled(self, dag_id: str) -> Run | None:
        """The run that Airflow's schedule would go on from, whether or not it has ended."""
        date = self.airflow.date_column
        query = f"""
            SELECT id FROM dag_run WHERE dag_id = :dag_id AND run_type IN ('scheduled', 'backfill')
                AND {date} IS NOT NULL ORDER BY {date} DESC LIMIT 1
        """
        return self._runs(ids)[0] if (ids := self.airflow.column(query, dag_id=dag_id)) else None

    def with_tasks(self, runs: Sequence[Run]) -> Iterator[list[RunWithTasks]]:
        """In batches of about the same number of task instances."""
        batch, size = list[Run](), 0
        for run in runs:
            batch.append(run)
            if (size := size + run.tasks) >= _TASKS_IN_A_BATCH or run is runs[-1]:
                tasks, choices = self._tasks(ids := [each.id for each in batch]), self._choices(ids)
                yield [RunWithTasks(each, tasks[each.id], choices[each.id]) for each in batch]
                batch, size = [], 0

    def earlier_tries(self, run_ids: list[int]) -> Iterator[EarlierTry]:
        """By task, and then oldest first."""
        tables = {"task_instance_history": "e.try_number, e.state", "task_fail": "NULL, 'failed'"}
        for table in filter(self.airflow.has, tables):
            query = f"""
                SELECT r.id, ti.task_id, ti.map_index, {tables[table]}, e.start_date AS started_at,
                    e.end_date AS ended_at
                FROM {_TASKS} JOIN {table} e ON {_same_task("e")}
                WHERE r.id IN :ids AND ti.try_number > 0 ORDER BY e.end_date
            """
            yield from self.airflow.stream(EarlierTry, query, ids=run_ids)

    def xcoms(self, run_ids: list[int]) -> Iterator[XCom]:
        query = f"""
            SELECT x.dag_run_id, x.task_id, x.map_index, x."key", x."timestamp" AS made_at, {self._value("x")}
            FROM xcom x WHERE x.dag_run_id IN :ids
        """
        return self.airflow.stream(XCom, query, ids=run_ids)

    @cached_property
    def log_templates(self) -> dict[int | None, str]:
        """A run without one is older than the table, and has its first."""
        found = self.airflow.rows(tuple[int, str], "SELECT id, filename FROM log_template ORDER BY id")
        return dict([*found, *((None, filename) for _, filename in found[:1])])

    def version_of(self, dag_id: str) -> str | None:
        column = "dag_version_id" if self._is_3 else "dag_hash"
        latest = "ORDER BY created_at DESC" if self._is_3 else ""
        query = f"SELECT {column} FROM serialized_dag WHERE dag_id = :dag_id {latest} LIMIT 1"
        return next(iter(self.airflow.column(query, dag_id=dag_id)), None)

    def _runs(self, ids: list[int]) -> list[Run]:
        def optional(column: str) -> str:
            return self.airflow.optional("dag_run", column, "r")

        query = f"""
            SELECT r.id, r.run_id, r.state, r.run_type, {date_of_run(self.airflow)} AS logical_at,
                r.data_interval_start AS from_at,
                r.data_interval_end AS to_at, {optional("run_after")} AS due_at, r.queued_at,
                r.start_date AS started_at, r.end_date AS ended_at,
                {self.airflow.as_text("r.conf") if self._is_3 else "r.conf"}, {optional("triggered_by")},
                {optional("triggering_user_name")}, n.content, r.log_template_id,
                {"r.created_dag_version_id" if self._is_3 else "r.dag_hash"}, {optional("clear_number")},
                (SELECT count(*) FROM task_instance ti WHERE {_OF_RUN}),
                (SELECT max(ti.updated_at) FROM task_instance ti WHERE {_OF_RUN}) AS updated_at,
                n.updated_at AS noted_at
            FROM dag_run r LEFT JOIN dag_run_note n ON n.dag_run_id = r.id
            WHERE r.id IN :ids ORDER BY r.id
        """
        for run in (found := self.airflow.rows(Run, query, ids=ids)):
            run.notes_updated_at = max(run.noted_at or 0.0, self._tasks_noted_at.get(run.id) or 0.0)
        return found

    def _tasks(self, run_ids: list[int]) -> dict[int, list[Task]]:
        # An index gives one item to what is mapped over its task, if it has returned something.
        query = f"""
            SELECT r.id, ti.task_id, ti.map_index, ti.state, ti.try_number, ti.max_tries, ti.start_date AS started_at,
                ti.end_date AS ended_at, ti.updated_at, ti.operator, n.content, n.updated_at AS noted_at,
                CASE WHEN ti.map_index < 0 THEN m.length ELSE (
                    SELECT count(*) FROM xcom x WHERE x.dag_run_id = r.id AND x.task_id = ti.task_id
                        AND x.map_index = ti.map_index AND x."key" = 'return_value'
                ) END
            FROM {_TASKS} LEFT JOIN task_instance_note n ON {self._note_of_task}
                LEFT JOIN task_map m ON {_same_task("m")}
            WHERE r.id IN :ids
        """
        found = defaultdict(list)
        for task in self.airflow.stream(Task, query, ids=run_ids):
            found[task.run].append(task)
        return found

    def _choices(self, run_ids: list[int]) -> dict[int, dict[TaskKey, StoredChoice]]:
        query = f"""
            SELECT x.dag_run_id, x.task_id, x.map_index, {self._value("x")}, {self._value("v")}
            FROM xcom x LEFT JOIN xcom v ON v.dag_run_id = x.dag_run_id AND v.task_id = x.task_id
                AND v.map_index = x.map_index AND v."key" = 'return_value'
            WHERE x.dag_run_id IN :ids AND x."key" = '{_CHOICE_KEY}'
        """
        found: dict[int, dict[TaskKey, StoredChoice]] = defaultdict(dict)
        rows = self.airflow.stream(tuple[int, str, int, str | None, str | None], query, ids=run_ids)
        for run, task_id, map_index, choice, returned in rows:
            found[run][TaskKey(task_id, map_index)] = StoredChoice(choice, returned)
        return found

    @cached_property
    def _tasks_noted_at(self) -> dict[int, float | None]:
        """By run, for those that have a note on a task."""
        query = f"""
            SELECT r.id, max(n.updated_at) AS noted_at
            FROM task_instance_note n JOIN task_instance ti ON {self._note_of_task} JOIN dag_run r ON {_OF_RUN}
            GROUP BY r.id
        """
        return dict(self.airflow.stream(tuple[int, float | None], query))

    @property
    def _note_of_task(self) -> str:
        return "n.ti_id = ti.id" if self._is_3 else _same_task("n")

    def _value(self, alias: str) -> str:
        return self.airflow.as_text(f'{alias}."value"') if self._is_3 else f'{alias}."value"'


def date_of_run(airflow: Installation) -> str:
    """SQL for the row `r` of dag_run. Airflow 3 may give a run no date. Here, every run has one."""
    return "COALESCE(r.logical_date, r.run_after)" if airflow.major == 3 else "r.execution_date"


def _same_task(alias: str) -> str:
    return " AND ".join(f"{alias}.{name} = ti.{name}" for name in ("dag_id", "task_id", "run_id", "map_index"))
