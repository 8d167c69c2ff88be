"""The parts of `migrate plan` that need no Airflow. tests/environments has the whole."""

import json
import time

import click
import pytest

from turnout.cli.commands.migrate.plan import page
from turnout.core.graph import Graph, Role
from turnout.core.records import DagFile
from turnout.core.ticks import DAY, Cron, Delta
from turnout.core.timetables import CronIntervals, CronTrigger, DeltaIntervals, Interval, Never, Plan, Window
from turnout.operations.migrate import next_runs, not_acted_on, serialized_dags
from turnout.operations.migrate.comparison import ComparedDag, Result
from turnout.operations.migrate.findings import Findings, Kind
from turnout.operations.migrate.next_runs import StoredNextRun
from turnout.operations.migrate.plan import CheckedFile, MigrationPlan
from turnout.operations.migrate.serialized_dags import SerializedTask
from turnout.operations.workspace import Workspace
from turnout.sdk.definition import arguments, dag

NOW = time.time()
DAILY, HOUR = CronIntervals(Cron("0 0 * * *")), 3600


def day(number):
    """Midnight, counted from today's."""
    return (NOW // DAY + number) * DAY


def daily(number):
    return Plan(Interval(day(number), day(number + 1)), day(number + 1))


def agrees(schedule, window, plan, *, parsed_at, lasts=(None,), is_frozen=False, start=None):
    graph, stored = (
        Graph(dag_id="d", schedule=schedule, window=window),
        StoredNextRun(plan, lasts, parsed_at, is_frozen),
    )
    with Workspace() as workspace:
        return next_runs.compare(workspace, graph, DagFile("d.py", "", ""), stored, start or window.start).agrees


def test_the_next_run_of_a_stopped_airflow_is_compared_as_of_its_last_parse():
    stopped = {"plan": daily(-41), "parsed_at": day(-40) + HOUR}
    assert agrees(DAILY, Window(day(-400)), **stopped) is True
    assert agrees(DAILY, Window(day(-400), catchup=True), **stopped) is False
    assert agrees(CronTrigger(DAILY.cron), Window(day(-400)), **stopped) is False


def test_a_scheduler_may_have_gone_on_after_the_last_parse():
    lasts = (daily(-31).interval,)
    assert agrees(DAILY, Window(day(-400)), daily(-30), parsed_at=day(-40), lasts=lasts) is True


def test_an_old_run_from_a_recent_parse_means_that_airflow_catches_up():
    assert agrees(DAILY, Window(day(-400)), daily(-400), parsed_at=NOW) is False


def test_at_max_active_runs_airflow_may_have_a_run_that_it_has_made_or_none():
    full = {"parsed_at": NOW, "is_frozen": True, "lasts": (daily(-9).interval, daily(-10).interval)}
    assert agrees(DAILY, Window(day(-400)), daily(-9), **full) is True
    assert agrees(DAILY, Window(day(-400)), None, **full) is None


def test_a_run_on_one_side_only_is_a_difference():
    assert agrees(DAILY, Window(day(-400)), None, parsed_at=NOW) is False
    assert agrees(Never(), Window(), daily(0), parsed_at=NOW) is False


@pytest.mark.parametrize(("here", "expected"), [(day(-2), True), (NOW // 60 * 60 + 0.5, True), (day(30), False)])
def test_a_start_date_may_move_with_the_clock(here, expected):
    window = Window(here, catchup=True)
    assert agrees(DAILY, window, daily(-12), parsed_at=day(-10) + HOUR, start=day(-12)) is expected


def test_a_start_date_in_another_time_zone_is_a_difference():
    window = Window(day(-12) + HOUR, catchup=True)
    assert agrees(DeltaIntervals(Delta(DAY)), window, daily(-12), parsed_at=NOW, start=day(-12)) is False


@pytest.mark.parametrize(("hours", "expected"), [(7, True), (8, False)])
def test_an_older_airflow_ends_a_timedeltas_interval_at_the_moment_of_the_parse(hours, expected):
    plan = Plan(Interval(day(-3) + 17 - 7 * HOUR, day(-3) + 17), day(-3) + 17)
    assert agrees(DeltaIntervals(Delta(hours * HOUR)), Window(day(-400)), plan, parsed_at=day(-3)) is expected


def test_airflow_2s_older_json_has_bare_tasks_older_names_of_rules_and_subdags():
    inner = {"_dag_id": "outer.sub", "tasks": [{"task_id": "inside"}], "start_date": 50.0}
    group = {"is_mapped": True, "children": {"g.h": ["taskgroup", {"children": {"g.h.a": ["operator", "g.h.a"]}}]}}
    tasks = [
        {"task_id": "sub", "subdag": inner, "downstream_task_ids": ["g.h.a", "each"], "start_date": 70.0},
        {"task_id": "g.h.a", "trigger_rule": "dummy", "is_teardown": True},
        {"task_id": "each", "_is_mapped": True, "partial_kwargs": {"trigger_rule": "none_failed_or_skipped"}},
    ]
    whole = {"_dag_id": "outer", "tasks": tasks, "_task_group": {"children": {"g": ["taskgroup", group]}}}

    outer, subdag = serialized_dags.decode(json.dumps({"dag": whole}))

    assert outer.tasks == {
        "sub": SerializedTask(frozenset(), "all_success", False, Role.WORK),
        "g.h.a": SerializedTask(frozenset({"sub"}), "always", True, Role.TEARDOWN),
        "each": SerializedTask(frozenset({"sub"}), "none_failed_min_one_success", True, Role.WORK),
    }
    assert (outer.start, subdag.dag_id, list(subdag.tasks), subdag.start) == (70, "outer.sub", ["inside"], 50)


def test_every_argument_that_is_not_acted_on_has_its_advice():
    assert {*arguments.NOT_ACTED_ON, *dag.NOT_ACTED_ON} <= not_acted_on.ADVICE_BY_ARGUMENT.keys()


def test_a_thousand_dags_give_a_page(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    findings, names = Findings(), [f"dag_{number:03}" for number in range(1000)]
    for name in names:
        findings.add(Kind.IGNORED_ARGUMENT, "sla", "Do without.", name)
        findings.add(Kind.DIFFERENT_GRAPH, f"Tasks that only Airflow has (of_{name})", "Look.", name, breaks=True)
    files = [CheckedFile(f"{name}.py", f"/{name}.py", None, False) for name in names]
    made = MigrationPlan(files, [ComparedDag(name, "", Result.DIFFERENT) for name in names], findings.in_order())

    assert click.unstyle("\n".join(page(made))).splitlines() == [
        "Files: 1,000 of 1,000 load.",
        "DAGs: 1,000 different.",
        "",
        "breaks: DAGs whose tasks differ",
        *(f"  Tasks that only Airflow has (of_{name}): {name}" for name in names[:4]),
        "    -> Look.",
        "  --json has 996 more of these, for dag_004, dag_005, dag_006 and 993 more.",
        "",
        "note: Arguments that are not acted on",
        "  sla: dag_000, dag_001, dag_002 and 997 more",
        "    -> Do without.",
        "",
        "Something would break. See to what is marked `breaks`, and plan again.",
    ]
