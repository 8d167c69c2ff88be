import random
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from croniter import croniter

from turnout.core.ticks import DAY, Cron, _is_plain
from turnout.core.timetables import CronIntervals, CronTrigger, Window, next_run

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


@pytest.mark.parametrize("expression", ["@hourly", "*/20 9-17 * * 1-5", "30 2 L * *", "0 6 * * 5#2", "5 4 * * * */30"])
def test_counting_ticks_agrees_with_stepping_through_them(expression):
    cron, start = Cron(expression, "Europe/Paris"), datetime.fromisoformat("2024-04-02T09:20+00:00").timestamp()
    end, stepped, tick = start + 62.1 * 86400, 0, start
    while (tick := cron.after(tick)) <= end:
        stepped += 1
    assert cron.count(start, end) == stepped > 0


def test_ticks_in_utc_are_those_that_croniter_steps_through():
    fields = [
        ["*", "0", "*/20", "5,55", "10-50"],
        ["*", "0", "23", "*/7", "2-22"],
        ["*", "*", "1", "31", "L", "10-12"],
        ["*", "*", "jan,jul", "*/3"],
        ["*", "*", "0", "mon-fri", "sun"],
        ["", "", "*/30", "59"],
    ]
    rng, epoch = random.Random(0), datetime(1970, 1, 1)
    named = ["0 0 * * 7", "@hourly", "@weekly", "@midnight", "0 9 * * 2#3", "0 9 * * L5", "0 0 29 2 *"]
    for expression in named + [" ".join(map(rng.choice, fields)).strip() for _ in range(150)]:
        start = (datetime(2026, 12, 30) - epoch).total_seconds() + rng.choice([0, DAY - 1, rng.randrange(90 * DAY)])
        for own, theirs in [(Cron.after, croniter.get_next), (Cron.before, croniter.get_prev)]:
            moment, steps = start, croniter(expression, epoch + timedelta(seconds=start))
            for _ in range(4):
                moment = own(Cron(expression), moment)
                assert epoch + timedelta(seconds=moment) == theirs(steps, datetime), expression
