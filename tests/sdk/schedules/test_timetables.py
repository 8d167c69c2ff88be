import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone

import pendulum
import pytest
from airflow.models import DagBag
from airflow.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, AssetOrTimeSchedule
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable
from airflow.timetables.events import EventsTimetable
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable, MultipleCronTriggerTimetable
from dateutil import tz
from dateutil.relativedelta import FR, relativedelta

from turnout.core import timetables
from turnout.core.timetables import Interval, Window, manual_interval, next_run
from turnout.sdk.timetables import dag_schedule


def day(number, hour=0, minute=0, month=1):
    return datetime(2026, month, number, hour, minute, tzinfo=UTC)


def interval(start, end):
    return Interval(start.timestamp(), end.timestamp())


@pytest.fixture
def runs(stored):
    """The logical dates of a DAG's first runs, under a scheduler that starts at `now` and keeps up."""

    def first(count, now=None, **arguments):
        graph = stored(DAG("d", **arguments))
        found, last, clock = [], None, (now or day(1)).timestamp()
        while len(found) < count and (plan := next_run(graph.schedule, graph.window, last, clock)):
            found.append(datetime.fromtimestamp(plan.interval.start, UTC))
            last, clock = plan.interval, max(clock, plan.run_after)
        return found

    return first


@pytest.mark.parametrize("month", [relativedelta(months=1), pendulum.duration(months=1)])
def test_months_follow_the_calendar(runs, month):
    assert runs(2, schedule_interval=month, start_date=day(15)) == [day(15), day(15, month=2)]
    late = runs(2, day(20, month=6), schedule_interval=month, start_date=day(15), catchup=False)
    assert late == [day(15, month=5), day(15, month=6)]


def test_a_relativedelta_keeps_its_weekday(runs):
    assert runs(3, schedule=relativedelta(days=1, weekday=FR), start_date=day(2)) == [day(2), day(9), day(16)]


def test_several_crons_make_one_run_for_a_time_they_share(runs):
    schedule = MultipleCronTriggerTimetable("0 6,12 * * *", "0 12,18 * * *", timezone="UTC")
    assert runs(4, schedule=schedule, start_date=day(1), catchup=True) == [day(1, 6), day(1, 12), day(1, 18), day(2, 6)]
    assert runs(2, day(5, 19), schedule=schedule, start_date=day(1)) == [day(5, 18), day(6, 6)]


def test_events_run_in_order_and_then_end(runs):
    schedule = EventsTimetable([day(9), day(3), day(5), day(5)])
    assert runs(9, day(4), schedule=schedule, catchup=True) == [day(3), day(5), day(9)]
    assert runs(9, day(4), schedule=schedule, end_date=day(8)) == [day(5)]


@pytest.mark.parametrize(
    ("run_immediately", "now", "first"),
    [
        (False, day(5, 1), day(5)),
        (False, day(5, 9), day(6)),
        (True, day(5, 9), day(5)),
        (timedelta(), day(5, 1), day(6)),
    ],
)
def test_with_no_start_date_only_a_recent_tick_gets_a_run(runs, run_immediately, now, first):
    schedule = CronTriggerTimetable("@daily", timezone="UTC", run_immediately=run_immediately)
    assert runs(1, now, schedule=schedule) == [first]


def test_a_late_scheduler_does_not_make_a_timedelta_drift(stored):
    graph, last = stored(DAG("d", schedule=timedelta(hours=1))), interval(day(1), day(1))
    assert next_run(graph.schedule, graph.window, last, day(1, 1, 2).timestamp()).run_after == day(1, 1).timestamp()
    assert next_run(graph.schedule, graph.window, last, day(4, 1, 2).timestamp()).run_after == day(4, 1, 2).timestamp()


def test_a_changed_schedule_repeats_no_logical_date(stored):
    graph = stored(DAG("d", schedule_interval="@daily", start_date=day(1)))
    plan = next_run(graph.schedule, graph.window, interval(day(3, 5), day(3, 6)), day(9).timestamp())
    assert plan.interval == interval(day(4), day(5))


def test_continuous_runs_join_up_one_at_a_time(stored):
    graph = stored(DAG("d", schedule="@continuous", start_date=day(1)))
    plan = next_run(graph.schedule, graph.window, interval(day(1), day(2)), day(3).timestamp())
    assert (plan.interval, graph.max_active_runs) == (interval(day(2), day(3)), 1)


@pytest.mark.parametrize(
    ("arguments", "start", "end"),
    [
        ({"schedule": None}, day(5, 9), day(5, 9)),
        ({"schedule": "@daily"}, day(5, 9), day(5, 9)),
        ({"schedule_interval": "@daily"}, day(4), day(5)),
        ({"schedule_interval": timedelta(days=2)}, day(3, 9), day(5, 9)),
        ({"schedule": CronTriggerTimetable("@daily", timezone=0, interval=timedelta(hours=2))}, day(5, 7), day(5, 9)),
        ({"schedule": EventsTimetable([day(2), day(4), day(6)], restrict_to_events=True)}, day(4), day(4)),
    ],
)
def test_the_interval_of_a_manual_run(stored, arguments, start, end):
    dag = DAG("d", **arguments)
    assert manual_interval(stored(dag).schedule, day(5, 9).timestamp()) == interval(start, end)
    assert dag.timetable.infer_manual_data_interval(run_after=day(5, 9)) == (start, end)


def test_airflows_own_settings_win_over_the_dialect(stored, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS", "True")
    monkeypatch.setenv("AIRFLOW__SCHEDULER__CREATE_DELTA_DATA_INTERVALS", "False")
    assert isinstance(stored(DAG("d", schedule="@daily")).schedule, timetables.CronIntervals)
    assert isinstance(stored(DAG("d", schedule_interval=timedelta(1))).schedule, timetables.DeltaTrigger)


@pytest.mark.parametrize(
    ("zone", "name"),
    [
        (pendulum.timezone("Asia/Tokyo"), "Asia/Tokyo"),
        (tz.gettz("Asia/Tokyo"), "Asia/Tokyo"),
        (timezone(timedelta(hours=9)), 9 * 3600),
    ],
)
def test_the_zone_is_that_of_the_start_date(stored, runs, zone, name):
    arguments = {"schedule": "@daily", "start_date": datetime(2026, 1, 3, tzinfo=zone)}
    assert stored(DAG("d", **arguments)).timezone == name
    assert runs(1, **arguments) == [day(2, 15)]


def test_a_dag_with_no_dates_spans_those_of_its_tasks(stored):
    with DAG("d", schedule="@daily") as dag:
        EmptyOperator(task_id="a", start_date=day(3), end_date=day(9))
        EmptyOperator(task_id="b", start_date=day(2))
    assert stored(dag).window == Window(day(2).timestamp(), None)


def test_the_neighbours_of_a_date():
    dag = DAG("d", schedule_interval="0 0 * * MON-FRI", start_date=day(20))
    assert (dag.previous_schedule(day(5)), dag.following_schedule(day(2))) == (day(2), day(5))
    assert DAG("d").following_schedule(day(2)) is None


class EveryOtherDay(Timetable):
    def infer_manual_data_interval(self, run_after):
        return DataInterval(run_after.subtract(days=2), run_after)

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        start = last_automated_data_interval.end if last_automated_data_interval else restriction.earliest
        return DagRunInfo.interval(start, start.add(days=2))


@pytest.mark.parametrize(
    "schedule", [EveryOtherDay(), AssetOrTimeSchedule(timetable=EveryOtherDay(), assets=Asset("a"))]
)
def test_a_users_timetable_is_worked_out_from_the_dag_object(stored, schedule):
    dag = DAG("d", schedule=schedule, start_date=day(1))
    assert stored(dag).schedule == timetables.Custom("EveryOtherDay", "EveryOtherDay")
    assert dag_schedule.next_run(dag, interval(day(1), day(3))).interval == interval(day(3), day(5))
    assert dag_schedule.manual_interval(dag, day(9).timestamp()) == interval(day(7), day(9))


def test_a_timetable_that_stands_still_is_refused():
    class Stuck(Timetable):
        def next_dagrun_info(self, **_):
            return DagRunInfo.exact(day(1))

    with pytest.raises(ValueError, match="no later than the last one"):
        dag_schedule.next_run(DAG("d", schedule=Stuck()), interval(day(1), day(1)))


def test_a_subclass_is_the_users_own_only_if_it_changes_the_runs(stored):
    class Nightly(CronDataIntervalTimetable):
        def __init__(self):
            super().__init__("@daily", "UTC")

    class SkipsTheSecond(Nightly):
        def _get_next(self, current):
            tick = super()._get_next(current)
            return super()._get_next(tick) if tick.day == 2 else tick

    assert isinstance(stored(DAG("d", schedule=Nightly())).schedule, timetables.CronIntervals)
    dag = DAG("d", schedule=SkipsTheSecond(), start_date=day(1), catchup=True)
    assert isinstance(stored(dag).schedule, timetables.Custom)
    assert dag_schedule.next_run(dag, None).interval == interval(day(1), day(3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("schedule='61 * * * *'", "'minute hour day month weekday'"),
        ("schedule='0 0 * *'", "'minute hour day month weekday'"),
        ("schedule='0 0 30 2 *'", "no date ever matches it"),
        ("schedule='@dayly'", "Did you mean '@daily'?"),
        ("schedule='None'", "schedule=None, without quotes"),
        ("schedule=timedelta(0)", "Give a positive length"),
        ("schedule=5", "5 is not a schedule"),
        ("schedule=['s3://bucket']", "a list of assets"),
        ("schedule=CronTriggerTimetable", "Pass an instance"),
        ("schedule=CronTriggerTimetable('@daily', timezone='Europe/Pariss')", "Did you mean 'Europe/Paris'?"),
        ("schedule='@continuous', max_active_runs=2", "needs max_active_runs=1"),
    ],
)
def test_a_bad_schedule_is_a_load_error_at_its_line(tmp_path, arguments, message):
    path = tmp_path / "dag.py"
    imports = "from datetime import timedelta\nfrom airflow.sdk import DAG, CronTriggerTimetable\n"
    path.write_text(f"{imports}dag = DAG('d', {arguments})\n")
    error = DagBag(path).import_errors[str(path)]
    assert error.startswith(f"{path}:3: ")
    assert message in error


def test_plain_schedules_load_no_date_library():
    script = """
import sys
from datetime import datetime, timedelta
from airflow.sdk import DAG, Asset
for schedule in (None, "@daily", "*/15 6-18 * * 1-5", timedelta(hours=1), [Asset("a")]):
    DAG("d", schedule=schedule, start_date=datetime(2026, 1, 1)).validate()
print(sorted({"croniter", "dateutil", "pendulum", "zoneinfo"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("schedule", "run_type", "neighbours"),
    [
        ("0 0 * * MON-FRI", "scheduled", ("2026-01-02", "2026-01-06")),
        ("0 0 * * MON-FRI", "manual", ("2026-01-05", "2026-01-05")),
        ("@once", "scheduled", (None, None)),
    ],
)
def test_the_context_has_the_neighbouring_dates(context_of, schedule, run_type, neighbours):
    dag = DAG("d", schedule_interval=schedule, start_date=day(5), end_date=day(5))
    EmptyOperator(task_id="t", dag=dag)
    context = context_of(dag, *interval(day(5), day(6)), run_type=run_type)
    assert (context["prev_ds"], context["next_ds"]) == neighbours


@pytest.mark.parametrize("schedule", ["@daily", CronDataIntervalTimetable("@daily", timezone="Asia/Tokyo")])
def test_without_catchup_a_dag_may_start_at_the_beginning_of_the_calendar(runs, schedule):
    recent = runs(2, schedule=schedule, start_date=datetime(2020, 1, 1), catchup=False)
    assert len(recent) == 2
    assert runs(2, schedule=schedule, start_date=datetime.min, catchup=False) == recent
