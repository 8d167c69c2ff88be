"""Prometheus metrics. They are read from the database at each scrape, so the scheduler does no work for them."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import prometheus_client
from prometheus_client.core import GaugeMetricFamily, Metric

from turnout.control import owners
from turnout.core.states import RunState, TaskState
from turnout.operations.admin import pools
from turnout.operations.consumers import health as consumers
from turnout.operations.dags import health
from turnout.store import changes, dags, page_queries
from turnout.store.alerts import dag_times
from turnout.store.db.database import Database

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Gauges:
    def __init__(self, current: list[Metric]) -> None:
        self.current = current

    def collect(self) -> Iterable[Metric]:
        return self.current


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = prometheus_client.CollectorRegistry()
        self._replies = prometheus_client.Histogram(
            "turnout_http_reply_seconds", "The time until a reply begins.", ["status"], registry=registry
        )
        self._changes = prometheus_client.Counter(
            "turnout_state_changes", "Runs and tasks that entered each state.", ["of", "state"], registry=registry
        )
        for of, states in (("run", RunState), ("task", TaskState)):
            for state in states:
                self._changes.labels(of, state)
        self._last_change: int | None = None
        self._gauges = _Gauges([])
        self._lock = threading.Lock()
        registry.register(self._gauges)

    def note_reply(self, status: int, seconds: float) -> None:
        self._replies.labels(status).observe(seconds)

    def scrape(self, db: Database) -> bytes:
        if db.visible:
            # The counters are of all DAGs, so such a user gets only gauges.
            registry = prometheus_client.CollectorRegistry()
            registry.register(_Gauges([*_gauges(db), *_times_of_dags(db)]))
            return prometheus_client.generate_latest(registry)
        with self._lock:
            self._last_change, counts = changes.since(db, self._last_change)
            for (is_of_run, state), count in counts.items():
                self._changes.labels("run" if is_of_run else "task", state).inc(count)
            self._gauges.current = [*_gauges(db), *_times_of_dags(db), *_of_consumers(db)]
            return prometheus_client.generate_latest(self._registry)


def _gauges(db: Database) -> Iterator[Metric]:
    is_up = owners.is_scheduler_healthy()
    yield _gauge("scheduler_up", "1 if a scheduler is running, and not frozen.", [], {(): is_up})
    errors = sum(bool(file.error) for file in dags.files(db).values())
    yield _gauge("import_errors", "DAG files that do not load.", [], {(): errors})
    problems = Counter((each.dag_id, each.kind) for each in health.find_problems(db))
    yield _gauge("dag_problems", "What is holding a DAG up.", ["dag_id", "kind"], problems)
    paused: Counter[tuple[str, ...]] = Counter((str(dag.is_paused).lower(),) for dag in dags.active(db))
    yield _gauge("dags", "DAGs in the DAGs folder.", ["paused"], paused)
    runs: Counter[tuple[str, ...]] = Counter()
    for dag_id, run_state, count in page_queries.runs_under_way(db):
        runs[dag_id, run_state] += count
    yield _gauge("unfinished_runs", "Runs that are queued or running.", ["dag_id", "state"], runs)
    tasks: Counter[tuple[str, ...]] = Counter()
    for _, _, state, count in page_queries.tasks_under_way(db):
        tasks[state,] += count
    yield _gauge("unfinished_tasks", "Tasks that have been let run and have not ended.", ["state"], tasks)
    failed = {(dag_id,): state is RunState.FAILED for dag_id, state in page_queries.last_states(db).items()}
    yield _gauge("latest_run_failed", "1 if the DAG's latest run has failed.", ["dag_id"], failed)
    slots = {
        (name, use): count
        for name, usage in pools.usage_by_name(db).items()
        for use, count in (("open", usage.open), ("occupied", usage.occupied), ("scheduled", usage.scheduled))
    }
    yield _gauge("pool_slots", "Slots that are open, occupied or asked for.", ["pool", "use"], slots)


def _times_of_dags(db: Database) -> Iterator[Metric]:
    latest, now = dag_times.of_latest_runs(db), time.time()

    def of_dags(name: str, text: str, values: Mapping[str, float | None]) -> Metric:
        known = {(dag_id,): max(0, value) for dag_id, value in values.items() if value is not None}
        return _gauge(f"dag_{name}_seconds", text, ["dag_id"], known)

    def ages(since: Mapping[str, float]) -> dict[str, float]:
        return dict.fromkeys(latest, 0.0) | {dag_id: now - at for dag_id, at in since.items()}

    for name, text, field in (
        ("last_success_timestamp", "When a run last succeeded.", "succeeded_at"),
        ("last_duration", "How long the latest run that has ended took.", "duration"),
        ("scheduling_delay", "How long after it was due the latest run started.", "scheduling_delay"),
    ):
        yield of_dags(name, text, {dag_id: getattr(times, field) for dag_id, times in latest.items()})
    yield of_dags("running", "For how long the oldest running run has run.", ages(dag_times.oldest_starts(db)))
    yield of_dags(
        "lateness", "How far an unfinished run is past a deadline.", ages(dag_times.first_missed_deadlines(db))
    )
    yield of_dags(
        "oldest_queued_task", "The longest wait for a slot or a worker.", ages(dag_times.oldest_queued_tasks(db))
    )
    missed = {(dag_id,): count for dag_id, count in dag_times.count_missed_deadlines(db).items()}
    yield _gauge("dag_missed_deadlines", "Deadlines that the stored runs have missed.", ["dag_id"], missed)


def _of_consumers(db: Database) -> Iterator[Metric]:
    found = consumers.of_all(db)
    lags, errors = {(each.name,): each.lag for each in found}, {(each.name,): bool(each.error) for each in found}
    yield _gauge("consumer_lag_seconds", "How far a consumer of events is behind.", ["consumer"], lags)
    yield _gauge("consumer_failing", "1 if a consumer of events has an error.", ["consumer"], errors)


def _gauge(name: str, text: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    gauge = GaugeMetricFamily(f"turnout_{name}", text, labels=labels)
    for key, value in values.items():
        gauge.add_metric(key, value)
    return gauge
