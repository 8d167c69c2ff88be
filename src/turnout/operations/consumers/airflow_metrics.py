"""Airflow's metrics, under its names: counts and timings from the events, and gauges from the database."""

import functools
import time
from collections import Counter
from collections.abc import Callable
from pathlib import PurePath

from turnout import settings
from turnout.control import owners
from turnout.core import reasons
from turnout.core.graph import TaskSpec
from turnout.core.states import RunState, TaskState
from turnout.core.stream.events import AssetUpdated, DeadlineMissed, RunChanged, StreamEvent, TaskChanged
from turnout.metrics import base, otel
from turnout.metrics.base import Backend, Tags
from turnout.metrics.sender import Sender
from turnout.operations.admin import pools
from turnout.operations.consumers.base import Consumer
from turnout.store import dags, page_queries, versions
from turnout.store.db.database import Database

# As often as Airflow's scheduler beats.
_GAUGE_SECONDS = 5.0
_MOST_VERSIONS_CACHED = 256
_FAILURES = (TaskState.FAILED, TaskState.UP_FOR_RETRY)
# Before StatsD had tags, their values were part of the name. Airflow sends both forms.
_NAMES_WITH_TAGS = {
    "ti.start": "ti.start.{dag_id}.{task_id}",
    "ti.finish": "ti.finish.{dag_id}.{task_id}.{state}",
    "operator_successes": "operator_successes_{operator_name}",
    "operator_failures": "operator_failures_{operator_name}",
    "task_removed_from_dag": "task_removed_from_dag.{dag_id}",
    "dagrun.schedule_delay": "dagrun.schedule_delay.{dag_id}",
    "dagrun.first_task_scheduling_delay": "dagrun.{dag_id}.first_task_scheduling_delay",
    "dag_processing.last_duration": "dag_processing.last_duration.{file_name}",
    **{
        f"task.{each}": f"dag.{{dag_id}}.{{task_id}}.{each}"
        for each in ("duration", "queued_duration", "scheduled_duration")
    },
    **{f"dagrun.duration.{each}": f"dagrun.duration.{each}.{{dag_id}}" for each in ("success", "failed")},
    **{
        f"pool.{each}": f"pool.{each}.{{pool_name}}"
        for each in ("open_slots", "queued_slots", "running_slots", "deferred_slots", "scheduled_slots")
    },
}
# A graph has the name that pages show, and Airflow's metrics have that of the class.
_CLASSES = {
    "@task": "_PythonDecoratedOperator",
    "@task.bash": "_BashDecoratedOperator",
    "@task.branch": "_BranchPythonDecoratedOperator",
    "@task.external_python": "_PythonExternalDecoratedOperator",
    "@task.sensor": "DecoratedSensorOperator",
    "@task.short_circuit": "_ShortCircuitDecoratedOperator",
    "@task.virtualenv": "_PythonVirtualenvDecoratedOperator",
}


class MetricsConsumer(Consumer):
    def __init__(self, db: Database, backend: Backend) -> None:
        self._db, self._sender = db, Sender(backend, buffers=True)
        if backend == "otel-metrics":
            self.seconds_between_flushes = otel.seconds_between_exports()
        self._has_old_names = settings.flag("metrics", "legacy_names_on")
        self._dot = "." if base.is_dialect_2() else "__"
        self._tasks = functools.lru_cache(_MOST_VERSIONS_CACHED)(self._tasks_of)
        self._next_gauges, self._parsed_up_to = 0.0, time.time()

    def deliver(self, event: StreamEvent) -> None:
        match event:
            case TaskChanged():
                self._of_task(event)
            case RunChanged():
                self._of_run(event)
            case AssetUpdated():
                self._count("dataset.updates asset.updates", {})
            case DeadlineMissed(dag_id=dag_id, task_id=None):
                self._count("deadline_alerts.deadline_missed", {"dag_id": dag_id})
            case DeadlineMissed(dag_id=dag_id, task_id=task_id):
                self._count("sla_missed", {"dag_id": dag_id, "task_id": task_id})

    def flush(self) -> None:
        self._sender.flush()

    def tick(self) -> None:
        if time.monotonic() >= self._next_gauges:
            self._next_gauges = time.monotonic() + _GAUGE_SECONDS
            # Alerts fire on the absence of these, so they stop when the scheduler freezes.
            if owners.is_scheduler_healthy():
                self._count("scheduler_heartbeat triggerer_heartbeat dag_processor_heartbeat", {})
                self._gauges_of_tasks()
                self._gauges_of_files()

    def _of_task(self, event: TaskChanged) -> None:
        run, task = event.run, event.instance
        tags = {"dag_id": run.dag_id, "task_id": task.task_id, "run_type": run.run_type}
        if event.previous in (TaskState.SCHEDULED, TaskState.QUEUED) and task.state in ("queued", "running"):
            self._timing(f"task.{event.previous}_duration", event.at - event.previous_at, tags)
            if event.previous is TaskState.SCHEDULED and task.state is TaskState.RUNNING:
                self._timing("task.queued_duration", 0, tags)
        if event.starts_try:
            self._count("ti.start", tags)
        if event.is_first_start and run.run_type == "scheduled" and not event.clear_number:
            of_run = {"dag_id": run.dag_id, "run_type": run.run_type}
            self._timing("dagrun.first_task_scheduling_delay", event.at - run.run_after, of_run)
        if task.state is TaskState.REMOVED:
            self._count("task_removed_from_dag", {"dag_id": run.dag_id})
        if isinstance(task.reason, reasons.Died | reasons.Lost) and task.state in _FAILURES:
            self._count("zombies_killed task_instances_without_heartbeats_killed", tags)
        if task.started_at and task.ended_at:
            self._count("ti.finish", tags | {"state": task.state.public or "restarting"})
            self._timing("task.duration", task.ended_at - task.started_at, tags)
        if (task.ended_at or isinstance(task.reason, reasons.NotClaimed)) and task.state in (*_FAILURES, "success"):
            kind = "successes" if task.state is TaskState.SUCCESS else "failures"
            operator = spec.operator if (spec := self._tasks(run.version_id).get(task.task_id)) else "unknown"
            self._count(f"ti_{kind}", tags)
            self._count(f"operator_{kind}", tags | {"operator_name": _CLASSES.get(operator, operator)})

    def _of_run(self, event: RunChanged) -> None:
        run = event.run
        tags = {"dag_id": run.dag_id, "run_type": run.run_type}
        if event.previous is None and run.run_type in ("asset_triggered", "dataset_triggered"):
            self._count("dataset.triggered_dagruns asset.triggered_dagruns", {})
        if event.previous is RunState.QUEUED and run.state is RunState.RUNNING:
            if run.run_type == "scheduled" and not event.clear_number:
                self._timing("dagrun.schedule_delay", event.at - run.run_after, {"dag_id": run.dag_id})
        elif event.previous is RunState.RUNNING and run.state.finished and run.started_at:
            self._timing(f"dagrun.duration.{run.state}", event.at - run.started_at, tags)

    def _gauges_of_tasks(self) -> None:
        tasks: Counter[TaskState] = Counter()
        for _, _, state, count in page_queries.tasks_under_way(self._db):
            tasks[state] += count
        running, queued = tasks[TaskState.RUNNING], tasks[TaskState.QUEUED]
        under_way = page_queries.runs_under_way(self._db)
        for name, value in {
            "executor.open_slots": max(0, settings.integer("core", "parallelism") - running - queued),
            "executor.queued_tasks": queued,
            "executor.running_tasks": running,
            # A scheduled task starts at once, unless a limit holds it back.
            "scheduler.tasks.starving": tasks[TaskState.SCHEDULED],
            "scheduler.dagruns.running": sum(count for _, state, count in under_way if state is RunState.RUNNING),
            "triggers.running": tasks[TaskState.DEFERRED],
        }.items():
            self._send(self._sender.gauge, name, value, {})
        for name, usage in pools.usage_by_name(self._db).items():
            for use in ("open", "queued", "running", "deferred", "scheduled"):
                # An unlimited pool has -1, and StatsD takes a sign for a change.
                if (slots := getattr(usage, use)) >= 0:
                    self._send(self._sender.gauge, f"pool.{use}_slots", slots, {"pool_name": name})

    def _gauges_of_files(self) -> None:
        files = dags.files(self._db).values()
        for name, value in {
            "dagbag_size": len(dags.active(self._db)),
            "dag_processing.import_errors": sum(bool(each.error) for each in files),
            "dag_processing.total_parse_time": sum(each.seconds for each in files),
        }.items():
            self._send(self._sender.gauge, name, value, {})
        since, self._parsed_up_to = self._parsed_up_to, max([self._parsed_up_to, *(each.parsed_at for each in files)])
        for file in files:
            if file.parsed_at > since:
                self._timing("dag_processing.last_duration", file.seconds, {"file_name": PurePath(file.path).stem})

    def _count(self, names: str, tags: Tags) -> None:
        """Several names are those that Airflow 2 and 3 have for one thing."""
        for name in names.split():
            self._send(self._sender.count, name, 1, tags)

    def _timing(self, name: str, seconds: float, tags: Tags) -> None:
        self._send(self._sender.timing, name, max(0, seconds) * 1000, tags)

    def _send(self, send: Callable[[str, float, Tags], object], name: str, value: float, tags: Tags) -> None:
        if self._has_old_names and (form := _NAMES_WITH_TAGS.get(name)):
            parts = {key: str(each).replace(".", self._dot) for key, each in tags.items()}
            send(form.format_map(parts), value, {key: each for key, each in tags.items() if f"{{{key}}}" not in form})
        send(name, value, tags)

    def _tasks_of(self, version_id: int) -> dict[str, TaskSpec]:
        return {task.task_id: task for task in versions.load(self._db, version_id).graph.tasks}
