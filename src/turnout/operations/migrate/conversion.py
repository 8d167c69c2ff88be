"""One of Airflow's runs as our records: the run, its task instances, and the changes of state that led to them."""

from collections.abc import Iterator, Sequence

from turnout.core import reasons
from turnout.core.events import Change, TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskState
from turnout.operations.migrate.recorded import EarlierTry, Run, Task
from turnout.operations.migrate.replaying import RunReplay, state_of

_FROM_AIRFLOW, _STARTED, _COMPLETED = reasons.FromAirflow(), reasons.Started(), reasons.Completed()
# Airflow 2 did not record what started a run. Its type tells, unless it is manual.
_STARTERS = {"scheduled": "timetable", "backfill": "backfill", "dataset_triggered": "asset", "asset_triggered": "asset"}
# How a try that was followed by another has left its task.
_AFTER_TRY = {"failed": TaskState.UP_FOR_RETRY, "skipped": TaskState.SKIPPED}


def run_record(run: Run, replay: RunReplay, version_id: int, conf: str, *, has_graph: bool) -> RunRecord:
    graph, result = replay.topology.graph, replay.result
    interval = run.interval(graph.schedule)
    agrees = has_graph and result.state == run.state and not result.differences
    return RunRecord(
        dag_id=graph.dag_id,
        run_id=run.run_id,
        version_id=version_id,
        run_type=run.run_type,
        state=RunState(run.state or ""),
        reason=result.reason if agrees else _FROM_AIRFLOW,
        conf=conf,
        logical_date=run.logical_date,
        interval_start=interval.start,
        interval_end=interval.end,
        run_after=run.run_after or (run.logical_date if run.run_type == "manual" else interval.end),
        queued_at=run.queued_at or run.started_at or run.logical_date,
        started_at=run.started_at,
        ended_at=run.ended_at,
        triggered_by=(run.triggered_by or _STARTERS.get(run.run_type, "")).lower(),
        user=run.user,
    )


def task_record(task: Task, replay: RunReplay) -> TaskInstanceRecord:
    key, state, tries = task.key, state_of(task), task.try_number or 0
    ending = replay.endings.get(key)
    has_completed = state is TaskState.SUCCESS and tries > 0
    # Airflow gives a start to a task that a rule has ended, and we do not.
    has_begun = state is TaskState.REMOVED or (ending is not None and ending.ran)
    return TaskInstanceRecord(
        task_id=task.task_id,
        map_index=task.map_index,
        state=state,
        reason=replay.result.reasons.get(key) or (_COMPLETED if has_completed else _FROM_AIRFLOW),
        try_number=tries,
        max_tries=task.max_tries or 0,
        launch=tries,
        started_at=task.started_at if has_begun else None,
        ended_at=task.ended_at if state.finished else None,
        items=ending.items if ending else 0,
    )


def changes_of_run(run: RunRecord, of_tasks: Sequence[Change]) -> Iterator[Change]:
    made = reasons.Triggered(run.triggered_by) if run.triggered_by else _FROM_AIRFLOW
    yield Change(None, 0, RunState.QUEUED, made, run.queued_at)
    if run.started_at is not None:
        yield Change(None, 0, RunState.RUNNING, _STARTED, run.started_at)
    yield from of_tasks
    yield Change(None, 0, run.state, run.reason or _FROM_AIRFLOW, run.ended_at or run.started_at or run.queued_at)


def changes_of_task(task: TaskInstanceRecord, earlier: Sequence[EarlierTry], run: RunRecord) -> Iterator[Change]:
    """Those from which `operations/runs/tries.py` rebuilds the tries."""
    key, unknown_time = task.key, run.started_at or run.queued_at
    last_began = task.started_at if task.try_number else None
    # If its state is not from a try, its last try is an earlier one too.
    count = task.try_number if last_began is None else task.try_number - 1
    for number, then in enumerate(_in_order(earlier, count) if count else (), start=1):
        started_at, ended_at = (then.started_at, then.ended_at) if then else (None, None)
        # Before Airflow 2.10, a try that left no record had succeeded, and was then cleared.
        state = _AFTER_TRY.get(then.state or "", TaskState.SUCCESS) if then else TaskState.SUCCESS
        yield Change(key, number, TaskState.RUNNING, _STARTED, started_at or unknown_time)
        yield Change(key, number, state, _FROM_AIRFLOW, ended_at or started_at or unknown_time)
    if last_began is not None:
        yield Change(key, task.try_number, TaskState.RUNNING, _STARTED, last_began)
    yield Change(key, task.try_number, task.state, task.reason or _FROM_AIRFLOW, task.ended_at or unknown_time)


def _in_order(earlier: Sequence[EarlierTry], count: int) -> Iterator[EarlierTry | None]:
    """A try from before Airflow 2.10 has no number. In a database that was upgraded, those come first."""
    numbered = {each.try_number: each for each in earlier if each.try_number}
    failures = (each for each in earlier if not each.try_number)
    return (numbered.get(number) or next(failures, None) for number in range(1, count + 1))
