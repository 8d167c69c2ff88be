from datetime import UTC, datetime, time, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from airflow import DAG
from airflow.exceptions import TaskDeferred
from airflow.providers.standard.sensors.date_time import DateTimeSensor, DateTimeSensorAsync
from airflow.providers.standard.sensors.time import TimeSensor
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor, WaitSensor
from airflow.providers.standard.triggers.temporal import DateTimeTrigger, TimeDeltaTrigger

BEGAN = datetime(2026, 2, 14, 23, 0, tzinfo=UTC)


def deferral(sensor, **context):
    with pytest.raises(TaskDeferred) as deferred:
        sensor.execute(context)
    return deferred.value


def test_waits_end_or_time_out(turnout):
    run = turnout.run("""
        import datetime as dt
        from airflow.sensors.date_time import DateTimeSensor, DateTimeSensorAsync
        from airflow.sensors.time_delta import TimeDeltaSensor, TimeDeltaSensorAsync, WaitSensor
        from airflow.sensors.time_sensor import TimeSensor, TimeSensorAsync
        from airflow.sensors.weekday import DayOfWeekSensor, WeekDay

        with DAG("waits", default_args={"poke_interval": 0.05}):
            DateTimeSensor(task_id="date", target_time="{{ logical_date }}")
            DateTimeSensorAsync(task_id="date_async", target_time=datetime(2020, 1, 1), start_from_trigger=True)
            TimeSensor(task_id="time", target_time=dt.time(0))
            TimeSensorAsync(task_id="time_async", target_time=dt.time(0), end_from_trigger=True)
            TimeDeltaSensor(task_id="delta", delta=timedelta(seconds=0.2), mode="reschedule")
            TimeDeltaSensorAsync(task_id="delta_async", delta="{{ 1 - 1 }}")
            WaitSensor(task_id="wait", time_to_wait=timedelta(seconds=0.01))
            WaitSensor(task_id="wait_async", time_to_wait=timedelta(seconds=0.2), deferrable=True)
            DayOfWeekSensor(task_id="day", week_day=set(WeekDay))

            DateTimeSensor(task_id="late_date", target_time="2999-01-01", timeout=0.1, soft_fail=True)
            TimeDeltaSensorAsync(task_id="late_delta", delta=timedelta(days=9), timeout=0.1, soft_fail=True)
            DayOfWeekSensor(task_id="late_day", week_day=[], timeout=0.1, soft_fail=True)
    """)
    assert len(run.states) == 12
    assert run.states == {name: "skipped" if name.startswith("late") else "success" for name in run.states}


def test_triggers_resume_an_operator(turnout):
    run = turnout.run("""
        from airflow.sdk import BaseOperator
        from airflow.triggers.temporal import TimeDeltaTrigger
        from airflow.triggers.testing import FailureTrigger, SuccessTrigger

        class Waits(BaseOperator):
            def __init__(self, make_trigger, **kwargs):
                super().__init__(**kwargs)
                self.make_trigger = make_trigger

            def execute(self, context):
                self.defer(trigger=self.make_trigger(), method_name="resume")

            def resume(self, context, event):
                return event if event is True else event.timestamp() <= time.time()

        with DAG("triggers"):
            Waits(task_id="delta", make_trigger=lambda: TimeDeltaTrigger(timedelta(seconds=0.5)))
            Waits(task_id="ended", make_trigger=lambda: TimeDeltaTrigger(timedelta(0), end_from_trigger=True))
            Waits(task_id="success", make_trigger=SuccessTrigger)
            Waits(task_id="failure", make_trigger=FailureTrigger)
    """)
    assert run.values == {"delta": True, "ended": None, "success": True, "failure": None}
    assert [name for name, state in run.states.items() if state != "success"] == ["failure"]


def test_a_time_of_day_is_on_the_day_that_the_try_began_in_the_dags_zone():
    with DAG("zone", start_date=datetime(2026, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))):
        sensor = TimeSensor(task_id="time", target_time=time(23, 59), deferrable=True)
    moment = deferral(sensor, ti=SimpleNamespace(start_date=BEGAN)).trigger.moment
    assert moment == datetime(2026, 2, 15, 14, 59, tzinfo=UTC)


def test_a_number_means_minutes():
    end = BEGAN.replace(year=2999)
    sensor = TimeDeltaSensor(task_id="delta", delta=90, deferrable=True)
    assert deferral(sensor, data_interval_end=end).trigger.moment == end + timedelta(minutes=90)


def test_the_default_timeout_does_not_cut_a_deferred_wait_for_a_date():
    assert deferral(DateTimeSensorAsync(task_id="date", target_time="2999-01-01")).timeout is None


def test_deferring_can_be_the_default(monkeypatch):
    monkeypatch.setenv("AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE", "True")
    assert isinstance(deferral(WaitSensor(task_id="wait", time_to_wait=1)).trigger, TimeDeltaTrigger)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: TimeSensor(task_id="t", target_time=BEGAN), "use DateTimeSensor"),
        (lambda: DateTimeSensor(task_id="t", target_time="soon").poke({}), "target_time must be a datetime"),
        (lambda: WaitSensor(task_id="t", time_to_wait="long").execute({}), "a number of minutes"),
        (lambda: DateTimeTrigger(datetime(2026, 1, 1)), "has no time zone"),
        (lambda: DateTimeTrigger(), "one of moment and target_time"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
