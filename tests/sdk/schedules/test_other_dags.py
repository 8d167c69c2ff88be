import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from airflow.exceptions import AirflowException, AirflowSkipException, DagNotFound, DagRunAlreadyExists, TaskDeferred
from airflow.operators.empty import EmptyOperator
from airflow.operators.trigger_dagrun import DagIsPaused, TriggerDagRunOperator
from airflow.providers.standard import exceptions
from airflow.sdk import DAG, TaskGroup
from airflow.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
from harness import DATE

from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Dependent
from turnout.core.states import RunState, TaskState
from turnout.core.task_requests import FindDag, FindRuns, KnownDag, ListTasks, PushXCom, TriggeredRun, TriggerRun
from turnout.sdk.runtime.serialization import decode, encode

DAY = 86400.0


@pytest.fixture
def other(scheduler, stored, run_record):
    """Another DAG. Its run of day 1 has succeeded, and that of day 2 is under way."""
    with DAG("other") as dag:
        EmptyOperator(task_id="mapped")
        with TaskGroup("outer"), TaskGroup("inner"):
            EmptyOperator(task_id="load")
    runs = [
        run_record("other", DAY, run_id="done", state=RunState.SUCCESS),
        run_record("other", 2 * DAY, run_id="going", state=RunState.RUNNING),
    ]
    states = {"done": ["success", "success", "success"], "going": ["success", "running", "failed"]}
    keys = [("mapped", 0), ("mapped", 1), ("outer.inner.load", -1)]
    scheduler.handlers = {
        FindDag: lambda request: KnownDag(stored(dag), paused=False) if request.dag_id == "other" else None,
        FindRuns: lambda request: [
            run for run in runs if request.at == run.logical_date or request.run_id == run.run_id
        ],
        ListTasks: lambda request: [
            TaskInstanceRecord(task_id=task_id, map_index=index, state=TaskState(state))
            for (task_id, index), state in zip(keys, states[request.run_id], strict=True)
            if task_id in request.task_ids
        ],
        TriggerRun: lambda request: TriggeredRun(request.run_id),
        PushXCom: lambda _: None,
    }
    return dag


@pytest.fixture
def on_day_2(context_of):
    def prepared(operator_class, **arguments):
        task = operator_class(task_id="t", dag=DAG("d"), **arguments)
        context = context_of(task.dag, 2 * DAY)
        task.render_template_fields(context)
        return task, context

    return prepared


@pytest.fixture
def poke(other, on_day_2):
    def poked(**arguments):
        sensor, context = on_day_2(ExternalTaskSensor, **{"external_dag_id": "other"} | arguments)
        return sensor.poke(context)

    return poked


@pytest.fixture
def trigger(other, on_day_2):
    def triggered(**arguments):
        task, context = on_day_2(TriggerDagRunOperator, **{"trigger_dag_id": "other"} | arguments)
        try:
            task.execute(context)
        except TaskDeferred as deferred:
            task.resume_execution(deferred.method_name, {"event": first_payload(deferred.trigger)}, context)

    return triggered


def first_payload(trigger):
    """By way of the stored forms of the trigger and its event."""

    async def payloads():
        return [event.payload async for event in type(trigger)(**decode(encode(trigger.serialize()[1]))).run()]

    return decode(encode(asyncio.run(payloads())[0]))


def ends_as(scheduler, run_record, *states):
    runs = iter(run_record("other", run_id="mine", state=RunState(state)) for state in states)
    scheduler.handlers[FindRuns] = lambda _: [next(runs)]


@pytest.mark.parametrize(
    ("arguments", "is_over"),
    [
        ({}, False),
        ({"allowed_states": ["running"]}, True),
        ({"execution_delta": timedelta(days=1)}, True),
        ({"execution_delta": timedelta(days=2)}, False),
        ({"execution_date_fn": lambda logical_date, **context: logical_date - timedelta(days=1)}, True),
        ({"execution_date_fn": lambda date, ds: [date, date - timedelta(days=1)]}, False),
        ({"external_task_id": "mapped"}, False),
        ({"external_task_id": "{{ 'mapped' }}", "execution_delta": timedelta(days=1)}, True),
        ({"external_task_ids": ["mapped", "absent"], "execution_delta": timedelta(days=1)}, False),
        ({"external_task_group_id": "outer", "allowed_states": ["failed"]}, True),
        ({"external_task_group_id": "absent", "execution_delta": timedelta(days=1)}, False),
    ],
)
def test_the_sensor_waits_for_all_that_it_names(poke, arguments, is_over):
    assert poke(**arguments) is is_over


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"failed_states": ["running"]}, exceptions.ExternalDagFailedError),
        ({"external_task_id": "mapped", "failed_states": ["running"]}, exceptions.ExternalTaskFailedError),
        ({"external_task_group_id": "outer", "failed_states": ["failed"]}, exceptions.ExternalTaskGroupFailedError),
        ({"external_task_group_id": "outer", "failed_states": ["failed"], "soft_fail": True}, AirflowSkipException),
        ({"external_task_id": "outer.inner.load", "skipped_states": ["failed"]}, AirflowSkipException),
        ({"external_dag_id": "absent", "check_existence": True}, exceptions.ExternalDagNotFoundError),
        ({"external_task_id": "maped", "check_existence": True}, exceptions.ExternalTaskNotFoundError),
        ({"external_task_group_id": "inner", "check_existence": True}, exceptions.ExternalTaskGroupNotFoundError),
    ],
)
def test_the_sensor_gives_up(poke, arguments, error):
    with pytest.raises(error):
        poke(**arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"external_task_id": "a", "external_task_group_id": "b"}, "only one of external_task_id"),
        ({"execution_delta": timedelta(), "execution_date_fn": print}, "only one of execution_delta"),
        ({"allowed_states": ["skipped"]}, "Use any of: queued, running, success, failed"),
        ({"allowed_states": "success"}, "must be a list"),
        ({"failed_states": ["success"]}, "Keep it in one"),
        ({"execution_date_fn": lambda date: "yesterday"}, "must return a datetime"),
    ],
)
def test_a_bad_sensor_says_how_to_fix_it(poke, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        poke(**arguments)


def test_a_deferred_sensor_hears_of_a_failure(other, on_day_2, scheduler, run_record):
    ends_as(scheduler, run_record, "running", "running", "failed")
    sensor, context = on_day_2(
        ExternalTaskSensor, external_dag_id="other", failed_states=["failed"], deferrable=True, poke_interval=0
    )
    with pytest.raises(TaskDeferred) as deferred:
        sensor.execute(context)
    with pytest.raises(exceptions.ExternalDagFailedError):
        sensor.resume_execution(deferred.value.method_name, {"event": first_payload(deferred.value.trigger)}, context)


def test_a_run_is_triggered_with_its_date_and_conf(trigger, scheduler):
    trigger(execution_date="{{ ts }}", conf={"day": "{{ ds }}"}, wait_for_completion="{{ 1 > 2 }}")
    _, request, pushed, _ = scheduler.requests
    assert (request.run_id, request.logical_date) == ("manual__1970-01-03T00:00:00+00:00", 2 * DAY)
    assert request.conf == '{"day": "1970-01-03"}'
    assert (pushed.key, decode(pushed.value)) == ("trigger_run_id", request.run_id)


def test_a_run_that_exists_is_an_error_a_skip_or_a_reset(trigger, scheduler):
    scheduler.handlers[TriggerRun] = lambda _: TriggeredRun("earlier", existed=True)
    with pytest.raises(DagRunAlreadyExists, match="reset_dag_run=True"):
        trigger()
    with pytest.raises(AirflowSkipException):
        trigger(skip_when_already_exists=True)
    trigger(reset_dag_run=True)
    assert [request.reset for request in scheduler.requests if isinstance(request, TriggerRun)] == [False, False, True]


def test_nothing_is_triggered_on_bad_input(trigger, scheduler, other, stored):
    with pytest.raises(DagNotFound):
        trigger(trigger_dag_id="absent")
    for conf in ("{'quotes': 'single'}", "[1]", {"set": {1}}):
        with pytest.raises(ValueError, match="conf must be a dict"):
            trigger(conf=conf)
    scheduler.handlers[FindDag] = lambda _: KnownDag(stored(other), paused=True)
    with pytest.raises(DagIsPaused, match="dags unpause other"):
        trigger(fail_when_dag_is_paused=True)
    assert not any(isinstance(request, TriggerRun) for request in scheduler.requests)


@pytest.mark.parametrize("deferrable", [False, True])
def test_waiting_ends_as_the_triggered_run_does(trigger, scheduler, run_record, deferrable):
    arguments = {"trigger_run_id": "mine", "wait_for_completion": True, "poke_interval": 0, "deferrable": deferrable}
    ends_as(scheduler, run_record, "queued", "running", "success")
    trigger(**arguments)
    assert sum(isinstance(request, FindRuns) for request in scheduler.requests) == 3
    ends_as(scheduler, run_record, "running", "failed")
    with pytest.raises(AirflowException, match="mine of other reached the state failed"):
        trigger(**arguments)


def test_a_marker_is_in_the_graph(stored):
    date = datetime(2026, 1, 1, tzinfo=UTC)
    with DAG("d") as dag:
        ExternalTaskMarker(task_id="t", external_dag_id="other", external_task_id="load", execution_date=date)
    [spec] = stored(dag).tasks
    assert (spec.noop, spec.dependent) == (True, Dependent("other", "load", date.isoformat()))


def test_sensors_see_a_real_run_of_another_dag(turnout):
    producer = turnout.write('with DAG("producer"):\n    task(lambda: 1, task_id="load")()', "producer.py")
    assert turnout.run(producer, "--logical-date", DATE).state == "success"
    consumer = """
    from airflow.sensors.external_task import ExternalTaskSensor

    with DAG("consumer", default_args={"external_dag_id": "producer", "timeout": 0.2, "poke_interval": 0.05}):
        ExternalTaskSensor(task_id="run")
        ExternalTaskSensor(task_id="task", external_task_id="load", deferrable=True)
        ExternalTaskSensor(task_id="other_day", execution_delta=timedelta(1), deferrable=True, soft_fail=True)
    """
    states = turnout.run(consumer, "--logical-date", DATE).states
    assert states == {"run": "success", "task": "success", "other_day": "skipped"}


def test_the_log_names_the_triggered_run(trigger, caplog):
    with caplog.at_level("INFO"):
        trigger(trigger_run_id="mine")
    assert "Triggered other mine" in caplog.messages
