"""The counts of planned runs agree with the runs that the timetables give one by one."""

import itertools
from datetime import UTC, datetime

import pytest

from turnout.core import timetables
from turnout.core.ticks import Cron, Delta
from turnout.core.timetables import Window
from turnout.operations.runs import planned

DAY = 86400
START = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
MIDNIGHTS = [START + DAY * number for number in range(12)]
NOW = START + 3.3 * DAY


@pytest.mark.parametrize("window", [Window(START + DAY, START + 9 * DAY, catchup=True), Window(START - DAY)])
@pytest.mark.parametrize(
    "schedule",
    [
        timetables.CronTrigger(Cron("0 */6 * * *", "UTC")),
        timetables.CronTrigger(Cron("0 1 * * 1-5", "Asia/Kolkata"), covers=Delta(seconds=7200)),
        timetables.CronIntervals(Cron("0 0 * * *", "UTC")),
        timetables.DeltaTrigger(Delta(seconds=5 * 3600)),
        timetables.DeltaIntervals(Delta(seconds=DAY)),
        timetables.DeltaTrigger(Delta(calendar={"months": 1})),
        timetables.Events((START + 5 * DAY, START + 5.5 * DAY)),
        timetables.Once(),
    ],
)
def test_each_day_has_the_runs_that_will_be_made(schedule, window):
    plans = timetables.runs_ahead(lambda last: timetables.next_run(schedule, window, last, NOW), None, 70)
    expected = [sum(a <= each.interval.start < b for each in plans) for a, b in itertools.pairwise(MIDNIGHTS)]
    assert planned.by_day(schedule, window, None, MIDNIGHTS, NOW) == (expected, None)


def test_a_long_list_is_cut_and_says_where():
    schedule = timetables.Events(tuple(NOW + 60 * number for number in range(1000)))
    counts, cut_at = planned.by_day(schedule, Window(), None, MIDNIGHTS, NOW)
    assert cut_at == schedule.times[sum(counts) - 1] < schedule.times[-1]
