"""The parts of a deadline that need the DAG's code: working out its time, and alerting when it is missed."""

import logging
from datetime import datetime
from typing import Any

from turnout.core.deadlines import DeadlineTimer, MissedDeadline
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord, date_of, seconds_between
from turnout.core.states import TaskState
from turnout.core.task_requests import ListTasks
from turnout.runner import loader
from turnout.runner.ipc.protocol import AskDeadlines, DeadlineTimes
from turnout.runner.task import callbacks, explanations
from turnout.sdk import dates
from turnout.sdk.definition import arguments
from turnout.sdk.definition.dag import DAG
from turnout.sdk.notify import sla
from turnout.sdk.notify.deadlines import (
    BaseDeadlineReference,
    DeadlineAlert,
    FixedDatetimeDeadline,
    VariableInterval,
    alerts_in,
)
from turnout.sdk.runtime import callables, client, tracebacks
from turnout.sdk.runtime.dag_run import DagRun
from turnout.sdk.task_instance import TaskInstance

log = logging.getLogger("airflow.task")


def times(work: AskDeadlines, dags: loader.Dags, given: DAG | None) -> DeadlineTimes:
    run, error = work.run, None
    if work.file:
        dags, loaded = loader.load(work.file, given)
        error = loaded.error and f"its file does not load: {loaded.error.splitlines()[0]}"
    if error or run.dag_id not in dags:
        error = error or "its file no longer defines the DAG"
        return DeadlineTimes(tuple(DeadlineTimer(alert=each, error=error) for each in work.alerts))
    alerts = enumerate(alerts_in(dags[run.dag_id].dag.deadline))
    return DeadlineTimes(tuple(_timer(alert, run, position) for position, alert in alerts if position in work.alerts))


def _timer(alert: DeadlineAlert, run: RunRecord, position: int) -> DeadlineTimer:
    try:
        interval = alert.interval.resolve() if isinstance(alert.interval, VariableInterval) else alert.interval
        date = _evaluate(alert.reference, run) if alert._frozen().reference == "code" else None
        since = dates.coerce_datetime(date).timestamp() if date else None
    except (Exception, SystemExit) as error:
        return DeadlineTimer(alert=position, error=f"it raised {type(error).__name__}: {tracebacks.message(error)}")
    return DeadlineTimer(since, interval.total_seconds(), position)


def _evaluate(reference: BaseDeadlineReference, run: RunRecord) -> datetime | None:
    if isinstance(reference, FixedDatetimeDeadline):
        return reference._datetime
    from turnout.sdk.models.sessions import create_session

    offered = {"dag_id": run.dag_id, "run_id": run.run_id}
    if unknown := set(reference.required_kwargs) - offered.keys():
        raise ValueError(f"required_kwargs of {reference.reference_name} has {min(unknown)!r}. Use dag_id and run_id.")
    with create_session() as session:
        date = reference._evaluate_with(session=session, **{name: offered[name] for name in reference.required_kwargs})
    if not isinstance(date, datetime | None):
        raise TypeError(f"{reference.reference_name} must give a datetime or None, but gave {date!r}.")
    return date


def alert(dag: DAG, run: RunRecord, missed: tuple[MissedDeadline, ...]) -> None:
    """`missed` are slas of the run's tasks, or one DeadlineAlert."""
    first, task_ids = missed[0], tuple(each.task_id for each in missed if each.task_id)
    why = explanations.of_run(run, task_ids or None).text
    log.warning("%s", why)
    if first.alert is None:
        return _alert_for_slas(dag, run, missed, why)
    if first.alert >= len(alerts := alerts_in(dag.deadline)):
        return log.error("Imported again, the file no longer gives the DAG this deadline, so no callback is called.")
    callback = alerts[first.alert].callback
    deadline = {"id": str(first.id), "deadline_time": dates.from_timestamp(first.due_at), "name": first.name}
    with callbacks.guarded(callback.path):
        callback._call({"dag_run": _as_json(DagRun.of(run, dag)), "deadline": deadline, "why": why})
    return None


def _alert_for_slas(dag: DAG, run: RunRecord, missed: tuple[MissedDeadline, ...], why: str) -> None:
    dag_run = DagRun.of(run, dag)
    slas = [
        sla.SlaMiss(
            run.dag_id, each.task_id, run.run_id, dag_run.logical_date, dates.from_timestamp(each.recorded_at), why
        )
        for each in missed
        if each.task_id and dag.has_task(each.task_id)
    ]
    # A run that is still queued has no task instances yet.
    stored = client.request(ListTasks(run.dag_id, run.run_id), list[TaskInstanceRecord])
    instances = stored or [TaskInstanceRecord(task_id=task_id) for task_id in sorted(dag.task_ids)]
    blocking = (each for each in instances if each.state is not TaskState.SUCCESS and dag.has_task(each.task_id))
    found = sla.SlaAlert(dag, dag_run, slas, [TaskInstance.of(each, dag_run) for each in blocking], why)
    for callback in arguments.as_list(dag.sla_miss_callback):
        with callbacks.guarded(callback):
            callables.finish(found.call(callback))
    with callbacks.guarded("that sends the e-mail"):
        found.send_email()


def _as_json(dag_run: DagRun) -> dict[str, Any]:
    """The run as Airflow's REST API gives it, which is how the context of a deadline has it."""
    run = dag_run.record
    moments = {
        "logical_date": run.logical_date,
        "run_after": run.run_after,
        "queued_at": run.queued_at,
        "start_date": run.started_at,
        "end_date": run.ended_at,
        "data_interval_start": run.interval_start,
        "data_interval_end": run.interval_end,
    }
    return {
        "dag_id": run.dag_id,
        "dag_display_name": dag_run.dag.dag_display_name if dag_run.dag else run.dag_id,
        "dag_run_id": run.run_id,
        "run_type": run.run_type,
        "state": run.state.value,
        **{name: (date := date_of(at)) and date.isoformat().replace("+00:00", "Z") for name, at in moments.items()},
        "duration": seconds_between(run.started_at, run.ended_at),
        "triggered_by": run.triggered_by,
        "triggering_user_name": run.user,
        "conf": dag_run.conf,
        "note": run.note,
        "partition_key": None,
    }
