import random
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from croniter import croniter

from turnout.core.ticks import DAY, Cron, _is_plain
from turnout.core.timetables import CronIntervals, CronTrigger, Window, manual_interval, next_run, runs_ahead

# Clocks that move by an hour, by half an hour, and at midnight.
CHANGES = [
    ("America/New_York", "2026-03-08"),
    ("America/New_York", "2026-11-01"),
    ("Australia/Lord_Howe", "2026-04-05"),
    ("Australia/Lord_Howe", "2026-10-04"),
    ("America/Havana", "2026-03-08"),
    ("America/Havana", "2026-11-01"),
]
MINUTES = [(0,), (30,), (20, 40), (10, 45)]
HOURS = [None, (2,), (0,), (1, 2, 3), (0, 23)]


def random_cron(rng, zone):
    minutes, hours = rng.choice(MINUTES), rng.choice(HOURS)
    expression = f"{','.join(map(str, minutes))} {','.join(map(str, hours or '*'))} * * *"
    return Cron(expression, zone), minutes, hours


def ticks_by_brute_force(zone, day, minutes, hours):
    steps = [timedelta(minutes=5 * step) for step in range(-3 * 288, 3 * 288)]
    if hours is None:
        moments = [day.timestamp() + step.total_seconds() for step in steps]
        return [moment for moment in moments if datetime.fromtimestamp(moment, zone).minute in minutes]
    readings = [day + step for step in steps if (day + step).minute in minutes and (day + step).hour in hours]
    return sorted({max(reading.timestamp(), reading.replace(fold=1).timestamp()) for reading in readings})


@pytest.mark.parametrize(("zone", "date"), CHANGES)
def test_from_any_moment_the_same_ticks_are_found(zone, date):
    rng, day = random.Random(zone + date), datetime.fromisoformat(date).replace(tzinfo=ZoneInfo(zone))
    for _ in range(12):
        cron, minutes, hours = random_cron(rng, zone)
        ticks = ticks_by_brute_force(ZoneInfo(zone), day, minutes, hours)
        for _ in range(15):
            moment = day.timestamp() + 600 * rng.randint(-12, 30) + rng.choice([0, 0, 0.5, -0.5])
            assert cron.after(moment) == min(tick for tick in ticks if tick > moment), cron
            assert cron.at_or_after(moment) == min(tick for tick in ticks if tick >= moment), cron
            assert cron.before(moment) == max(tick for tick in ticks if tick < moment), cron
            assert cron.at_or_before(moment) == max(tick for tick in ticks if tick <= moment), cron


@pytest.mark.parametrize("kind", [CronTrigger, CronIntervals])
@pytest.mark.parametrize(("zone", "date"), CHANGES)
def test_a_scheduler_that_is_a_little_late_loses_no_run(kind, zone, date):
    rng, day = random.Random(zone + date), datetime.fromisoformat(date).replace(tzinfo=ZoneInfo(zone))
    for _ in range(5):
        cron, *_ = random_cron(rng, zone)
        now = day.timestamp() - 2 * DAY
        window, plans = Window(start=now), []
        while now < day.timestamp() + DAY:
            last = plans[-1].interval if plans else None
            now = next_run(kind(cron), window, last, now).run_after + rng.uniform(0, 30)
            plans.append(next_run(kind(cron), window, last, now))
        assert all(cron.after(one.run_after) == two.run_after for one, two in pairwise(plans)), cron


def test_what_is_accepted_without_croniter_is_good_for_croniter():
    rng = random.Random(0)
    terms = [
        "*",
        "*",
        "*",
        "*/2",
        "*/6",
        "*/0",
        "*/59",
        "0",
        "1",
        "6",
        "7",
        "12",
        "28",
        "30",
        "60",
        "1-5",
        "5-1",
        "1,3",
    ]
    expressions = [" ".join(rng.choices(terms, k=5)) for _ in range(3000)]
    plain = list(filter(_is_plain, expressions))
    assert len(plain) > 100
    assert all(croniter(expression, 0).get_next() > 0 for expression in plain)


def test_years_begin_and_end_a_schedule():
    def year(number):
        return datetime(number, 1, 1, tzinfo=ZoneInfo("UTC")).timestamp()

    def runs(schedule, window, now):
        plans = runs_ahead(lambda last: next_run(schedule, window, last, year(now)), None, 10)
        return [plan.interval.start for plan in plans]

    cron, all_three = Cron("0 0 1 1 * 0 2040-2042"), [year(2040), year(2041), year(2042)]
    assert cron.problem() is None
    assert Cron("0 0 29 2 * 0 2041-2043").problem() == "no date ever matches it"
    for window in (Window(), Window(year(2020)), Window(year(2020), catchup=True)):
        assert runs(CronTrigger(cron), window, 2030) == all_three
        assert runs(CronIntervals(cron), window, 2030) == all_three[:2]
    assert runs(CronTrigger(cron), Window(year(2020), catchup=True), 2050) == all_three
    assert runs(CronTrigger(cron), Window(), 2050) == runs(CronIntervals(cron), Window(year(2045)), 2050) == []
    assert manual_interval(CronIntervals(cron), year(2030)) == (year(2030), year(2030))


@pytest.mark.parametrize("dialect", [2, 3])
def test_a_dag_with_years(turnout, dialect):
    turnout.set("turnout", "dialect", dialect)
    result = turnout.run("""
        with DAG("d", schedule="0 0 1 1 * 0 2090-2091", start_date=datetime(2020, 1, 1)) as dag:
            @task
            def years():
                runs = dag.iter_dagrun_infos_between(dag.start_date, dag.start_date.replace(year=2099))
                return [run.logical_date.year for run in runs]

            years()
    """)
    assert result.values == {"years": [2090, 2091][: dialect - 1]}, result.logs
