"""A seventh field names years. The oldest croniter that we allow refuses it, so .ci/test-lowest leaves these out."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from turnout.core.ticks import Cron
from turnout.core.timetables import CronIntervals, CronTrigger, Window, manual_interval, next_run, runs_ahead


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
