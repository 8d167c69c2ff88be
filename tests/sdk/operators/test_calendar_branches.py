from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

import pytest
from airflow import DAG
from airflow.operators.datetime import BranchDateTimeOperator
from airflow.operators.weekday import BranchDayOfWeekOperator
from airflow.utils.weekday import WeekDay

SATURDAY = datetime(2026, 2, 14, 14, 2, tzinfo=UTC)
TOKYO = ZoneInfo("Asia/Tokyo")


def choice(operator_class, at=SATURDAY, zone=UTC, **arguments):
    with DAG("calendar", start_date=datetime(2026, 1, 1, tzinfo=zone)):
        branch = operator_class(
            task_id="branch", follow_task_ids_if_true="yes", follow_task_ids_if_false="no", **arguments
        )
    return branch.choose_branch({"logical_date": at})


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        (time(9), time(14, 2), "yes"),
        (time(14, 2), time(15), "yes"),
        (time(9), time(14, 1), "no"),
        (time(14, 3), None, "no"),
        (None, time(14, 3), "yes"),
        (time(14), time(2), "yes"),
        (time(22), time(15), "yes"),
        (time(22), time(2), "no"),
        (datetime(2026, 2, 1), datetime(2026, 3, 1), "yes"),
        (datetime(2026, 3, 1), datetime(2026, 2, 1), "no"),
        (datetime(2026, 2, 1), time(14), "no"),
        (datetime(2026, 2, 14, 23, 0, tzinfo=TOKYO), time(3), "yes"),
    ],
)
def test_window(lower, upper, expected):
    assert (
        choice(BranchDateTimeOperator, target_lower=lower, target_upper=upper, use_task_logical_date=True) == expected
    )


def test_times_are_on_the_day_that_it_is_in_the_dags_zone():
    morning = {"target_lower": time(7), "target_upper": time(9), "use_task_execution_date": True}
    assert choice(BranchDateTimeOperator, at=SATURDAY.replace(hour=23), zone=TOKYO, **morning) == "yes"
    assert choice(BranchDateTimeOperator, at=SATURDAY.replace(hour=8), zone=TOKYO, **morning) == "no"


def test_the_clock_decides_by_default():
    long_ago = datetime(2001, 1, 1, tzinfo=UTC)
    assert choice(BranchDateTimeOperator, at=long_ago, target_lower=None, target_upper=datetime(2002, 1, 1)) == "no"
    assert choice(BranchDayOfWeekOperator, at=None, week_day=set(WeekDay)) == "yes"


@pytest.mark.parametrize(
    ("week_day", "expected"),
    [("saturday", "yes"), (WeekDay.SATURDAY, "yes"), (["Sunday", WeekDay.SATURDAY], "yes"), ({"Monday"}, "no")],
)
def test_week_day(week_day, expected):
    assert choice(BranchDayOfWeekOperator, week_day=week_day, use_task_execution_day=True) == expected


@pytest.mark.parametrize(
    ("operator_class", "arguments", "message"),
    [
        (BranchDateTimeOperator, {"target_lower": None, "target_upper": None}, "Give at least one"),
        (BranchDateTimeOperator, {"target_lower": "09:00", "target_upper": None}, "target_lower must be a datetime"),
        (BranchDayOfWeekOperator, {"week_day": "Wensday"}, "Wednesday"),
        (BranchDayOfWeekOperator, {"week_day": 3}, "Use a full name"),
    ],
)
def test_mistakes_are_named(operator_class, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        choice(operator_class, **arguments)


def test_the_other_side_is_skipped(turnout):
    run = turnout.run("""
        from airflow.operators.smooth import SmoothOperator
        from airflow.operators.weekday import BranchDayOfWeekOperator, WeekDay

        with DAG("days"):
            BranchDayOfWeekOperator(
                task_id="day", week_day=set(WeekDay), follow_task_ids_if_true="yes", follow_task_ids_if_false=["no"]
            ) >> [SmoothOperator(task_id="yes"), SmoothOperator(task_id="no")]
    """)
    assert run.states == {"day": "success", "yes": "success", "no": "skipped"}
