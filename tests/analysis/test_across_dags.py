"""What check finds between DAGs, and what it must not claim of DAGs that it has not seen."""

import json
import random
import textwrap
import time

import msgspec
import pytest

from turnout.analysis.checks.across_dags.everything import check
from turnout.analysis.checks.across_dags.project import Project
from turnout.analysis.checks.spelling import mistyped
from turnout.analysis.subject import Subject
from turnout.core import timetables
from turnout.core.assets import AssetEvent, AssetSpec
from turnout.core.facts import DagFacts
from turnout.core.graph import Awaited, Graph, TaskSpec
from turnout.core.ticks import Cron
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.static_analysis.facts import facts_of

HEAD = """
from datetime import datetime, timedelta

import pendulum
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
from airflow.providers.standard.triggers.file import FileDeleteTrigger
from airflow.sdk import DAG, Asset, AssetAlias, AssetWatcher, BaseOperator, TaskGroup, task

HOUR, DAGS = timedelta(hours=1), []

def dag(name, schedule=None, start=datetime(2026, 1, 1), **more):
    DAGS.append(DAG(name, schedule=schedule, start_date=start, **more))
    return DAGS[-1]

def work(name="load", **more):
    return task(print, task_id=name, **more)()

def wait(other, task_id=None, name="wait", **more):
    return ExternalTaskSensor(task_id=name, external_dag_id=other, external_task_id=task_id, **more)

def start(other, **more):
    return TriggerDagRunOperator(task_id="start", trigger_dag_id=other, **more)

def gate():
    return task.short_circuit(lambda params: params, task_id="gate")()
"""
UP = 'with dag("up", "0 2 * * *"): work(outlets=[Asset(name="orders", uri="db://shop/orders")])\n'


@pytest.fixture
def findings_in(turnout):
    def find(body, **project):
        path = turnout.write(HEAD + UP + textwrap.dedent(body), prelude="")
        exec(compile(path.read_text(), path, "exec"), names := {"__name__": __name__})
        subjects = [Subject(freeze(dag), facts_of(dag)) for dag in names["DAGS"]]
        around = Project([each.graph for each in subjects], **{"is_whole": True, "pools": {"etl"}} | project)
        return [(each.graph.dag_id, finding) for each in subjects for finding in check(each, around).findings]

    return find


def brief(findings):
    return ", ".join(f"{each.severity} {each.code} {dag_id}" for dag_id, each in findings)


SOUND = {
    "an aligned sensor": 'with dag("d", "0 3 * * 1"): wait("up", "load", execution_delta=HOUR)',
    "a function for the date": 'with dag("d", "0 3 * * *"): wait("up", execution_date_fn=lambda date: date - HOUR)',
    "a hook that may set the date": 'with dag("d", "0 3 * * *"): wait("up", pre_execute=print)',
    "a sensor in a DAG with no schedule": 'with dag("d"): wait("up")',
    "zones that agree in summer": """
        with dag("d", "0 4 * * *", pendulum.datetime(2026, 1, 1, tz="Europe/Paris")): wait("up")
    """,
    "two DAGs that have ended": """
        with dag("old", "@daily", end_date=datetime(2026, 1, 2)): work()
        with dag("d", "@daily", end_date=datetime(2026, 1, 2)): wait("old")
    """,
    "a timedelta with no catchup": 'with dag("d", timedelta(days=1)): wait("up")',
    "a timedelta that is aligned": 'with dag("d", 24 * HOUR, datetime(2026, 1, 1, 2), catchup=True): wait("up")',
    "a sensor on the run that was triggered": """
        with dag("d", "@daily"): start("up", logical_date="{{ logical_date }}") >> wait("up")
    """,
    "a sensor on a DAG that a template may trigger": """
        with dag("manual"): work()
        with dag("d", "@daily"): start("{{ params.x }}", logical_date="{{ ts }}") >> wait("manual")
    """,
    "templated targets": """
        with dag("d"): start("{{ params.x }}"), wait("{{ params.x }}", "x"), wait("up", "{{ params.x }}", "other")
    """,
    "targets from a task": 'with dag("d"): start(name := work()), wait("up", name)',
    "a DAG of another installation": """
        class Remote(BaseOperator):
            def __init__(self, **kwargs):
                super().__init__(**kwargs)
                self.external_dag_id = "upp"
        class Own(ExternalTaskSensor):
            def poke(self, context): ...
        with dag("d", "@daily"):
            Remote(task_id="remote"), Own(task_id="own", external_dag_id="up", external_task_id="x")
    """,
    "two DAGs with one id": 'with dag("up"): work("other")\nwith dag("d"): wait("up", "load")',
    "a pool that exists": 'with dag("d"): work(pool="etl")',
    "an asset by each of its names": """
        with dag("d", Asset("db://shop/orders") & Asset.ref(name="orders") & Asset.ref(uri="db://shop/orders")): work()
    """,
    "a watched asset": """
        watcher = AssetWatcher(name="w", trigger=FileDeleteTrigger("/absent"))
        with dag("d", [Asset("drop", watchers=[watcher])]): work()
    """,
    "an asset that an alias may stand for": """
        with dag("maker"): work(outlets=[AssetAlias("any")])
        with dag("d", Asset("other") | AssetAlias("any")): work()
    """,
    "a wait for the other's past": """
        with dag("a", "@hourly"): wait("b", "load", execution_delta=HOUR) >> work()
        with dag("b", "@hourly"): wait("a", "load") >> work()
    """,
    "waits that take turns": """
        with dag("a", "@daily"): work() >> wait("b", "load")
        with dag("b", "@daily"): wait("a", "load") >> work()
    """,
    "a wait that the awaited task can do without": """
        with dag("a", "@daily"): [wait("b", "load"), work("other")] >> work(trigger_rule="one_success")
        with dag("b", "@daily"): wait("a", "load") >> work()
    """,
    "a wait for a run to begin": """
        with dag("a", "@daily"): wait("b", allowed_states=["running"])
        with dag("b", "@daily"): wait("a")
    """,
    "triggers that do not wait": 'with dag("a"): start("b")\nwith dag("b"): start("a")',
    "a recursion that a condition ends": 'with dag("a"): gate() >> start("a", wait_for_completion=True)',
    "assets in a circle that another DAG starts": """
        with dag("a", Asset("y") | Asset.ref(name="orders")): work(outlets=[Asset("x")])
        with dag("b", [Asset("x")]): work(outlets=[Asset("y")])
    """,
}

# The source, the findings, and a part of the first one's fix.
FAULTY = [
    ('with dag("d", "30 3 * * *"): wait("up")', "error sensor-never-aligned d", "timedelta(hours=1, minutes=30)"),
    ('with dag("d", "0 2 * * *"): wait("up", execution_delta=HOUR)', "error sensor-never-aligned d", "remove the"),
    ('with dag("d", "5 * * * *"): wait("up")', "error sensor-never-aligned d", "execution_date_fn"),
    ('with dag("d", "@daily"): gate() >> wait("up")', "warning sensor-never-aligned d", "hours=22"),
    ('with dag("d", 24 * HOUR, catchup=True): wait("up")', "warning sensor-never-aligned d", "hours=22"),
    ('with dag("m"): work()\nwith dag("d", "@daily"): wait("m")', "warning sensor-never-aligned d", "asset"),
    (
        'with dag("old", "@daily", end_date=datetime(2026, 1, 2)): work()\nwith dag("d", "@daily"): wait("old")',
        "warning sensor-never-aligned d",
        "end_date",
    ),
    ('with dag("d"): start("upp")', "error unknown-target d", "'up'"),
    ('with dag("d"): wait("elsewhere")', "warning unknown-target d", "add that DAG"),
    ('with dag("d"): wait("up", "laod")', "error unknown-target d", "'load'"),
    ('with dag("d"): wait("up", external_task_group_id="load")', "error unknown-target d", "task group"),
    (
        'with dag("g"), TaskGroup("stage"): work()\nwith dag("d"): wait("g", "load")',
        "error unknown-target d",
        "'stage.load'",
    ),
    (
        'with dag("d"): ExternalTaskMarker(task_id="m", external_dag_id="up", external_task_id="x")',
        "warning unknown-target d",
        "name a task of up",
    ),
    ('with dag("d"): work(pool="big one")', "warning unknown-target d", "pools set 'big one' 1"),
    ('with dag("d", [Asset("db://shop/order")]): work()', "warning no-producer d", "'db://shop/orders'"),
    ('with dag("d", [AssetAlias("any")]): work()', "warning no-producer d", "outlets"),
    (
        'with dag("a", "@daily"): wait("b", "load") >> work()\nwith dag("b", "@daily"): wait("a") >> work()',
        "error dag-cycle a, error dag-cycle b",
        "execution_delta",
    ),
    (
        'with dag("a"): gate() >> wait("b", execution_delta=HOUR)\nwith dag("b"): wait("a", execution_delta=-HOUR)',
        "warning dag-cycle a, warning dag-cycle b",
        "execution_delta",
    ),
    ('with dag("a", "@daily"): wait("a", "load") >> work()', "error dag-cycle a", "earlier task"),
    (
        'with dag("a"): start("b", logical_date="{{ ts }}", wait_for_completion=True)\nwith dag("b"): wait("a")',
        "error dag-cycle a, error dag-cycle b",
        "sensors",
    ),
    (
        'with dag("a"): start("b", wait_for_completion=True)\nwith dag("b"): start("a", wait_for_completion=True)',
        "error dag-cycle a, error dag-cycle b",
        "triggers",
    ),
    (
        """
        with dag("a", [Asset("y"), Asset.ref(name="orders")]): work(outlets=[Asset("x")])
        with dag("b", [Asset("x")]): work(outlets=[Asset("y")])
        with dag("follower", [Asset("x")]): work()
        """,
        "warning dag-cycle a, warning dag-cycle b",
        "schedule",
    ),
]


@pytest.mark.parametrize("body", SOUND.values(), ids=SOUND)
def test_sound_projects_have_no_findings(findings_in, body):
    assert findings_in(body) == []


@pytest.mark.parametrize(("body", "expected", "fix"), FAULTY)
def test_each_fault_has_its_place_and_fix(findings_in, body, expected, fix):
    found = findings_in(body)

    assert brief(found) == expected
    assert fix in found[0][1].fix and found[0][1].where.file.endswith("dag.py")


def test_of_a_part_of_a_project_only_what_looks_mistyped_is_reported(findings_in):
    body = """
        with dag("far", [Asset("customers")]): start("elsewhere")
        with dag("near", [Asset("db://shop/order")]): start("upp")
    """

    assert brief(findings_in(body, is_whole=False)) == "warning unknown-target near, warning no-producer near"
    assert findings_in(body, is_whole=False, is_in_other_files=lambda name: True) == []


def test_an_asset_that_has_been_updated_has_a_producer_somewhere(findings_in):
    assert not findings_in('with dag("d", [Asset("drop")]): work()', events=[AssetEvent(AssetSpec("drop", "drop"))])


def test_names_of_one_family_are_not_mistyped():
    known = ["load_a", "sales_eu", "step", "day12"]

    assert [mistyped(each, known) for each in ("load_b", "sales_us", "step2", "day21")] == [None] * 4
    assert [mistyped(each, known) for each in ("laod_a", "Sales-EU", "steps", "dy12")] == known


def test_a_sensor_is_never_aligned_just_if_no_date_of_the_timetables_fits():
    rng, now, verdicts = random.Random(0), time.time(), set()

    def graph(dag_id, *tasks):
        fields = [rng.choice(each.split()) for each in ("0 30 0,30", "0 1 */6 1-3", "*", "*", "* * 1 1-5 0,6")]
        kind = rng.choice([timetables.CronTrigger, timetables.CronIntervals])
        return Graph(dag_id=dag_id, tasks=tasks, schedule=kind(Cron(" ".join(fields))))

    def dates(graph):
        def following(last):
            return timetables.next_run(graph.schedule, timetables.Window(now, catchup=True), last, now)

        return {each.interval.start for each in timetables.runs_ahead(following, None, 9999, now + 16 * 86400)}

    for _ in range(40):
        earlier_by = rng.choice([0, 1800, 3600, 86400, -3600])
        up, down = graph("up"), graph("d", TaskSpec(task_id="w", senses="up", awaits=Awaited(earlier_by=earlier_by)))
        found = check(Subject(down, DagFacts(dag_id="d")), Project([up, down])).findings
        meets = not dates(up).isdisjoint(date - earlier_by for date in dates(down))
        assert meets != bool(found), (up.schedule, down.schedule, earlier_by)
        verdicts.add(meets)
    assert verdicts == {True, False}


def test_only_a_task_that_waits_for_another_dag_stores_more():
    exec(HEAD + 'with dag("d"): work(), start("up"), wait("up")', names := {"__name__": __name__})

    assert [b"awaits" in msgspec.json.encode(task) for task in freeze(names["DAGS"][0]).tasks] == [False, False, True]


def codes(turnout, *paths, exits=0):
    dags = json.loads(turnout("check", *paths, "--json", exits=exits).stdout)["dags"]
    return [f"{each['severity']} {each['code']}" for dag in dags for each in dag["findings"]]


def test_a_dag_is_unknown_only_if_no_file_was_left_out(turnout):
    def write(body, name):
        return turnout.write(HEAD + body, f"dags/{name}", prelude="")

    down = write('with dag("down"): start("upp"), wait("far")\n' + UP, "team/down.py")
    assert codes(turnout, "dags", exits=1) == ["error unknown-target", "warning unknown-target"]
    assert codes(turnout, "dags/team") == ["warning unknown-target"]

    write('with dag("upp"): import absent_module', "team/other.py")
    assert codes(turnout, "dags", exits=2) == []
    assert "Not analysed: in down, the links to upp and far, which were not loaded." in turnout("check", down).stdout


def test_a_repository_that_names_many_absent_dags_is_deployed_beside_another(turnout):
    turnout.write(HEAD + 'with dag("d"): [wait(f"far_{n}", name=f"w{n}") for n in range(6)]', "dags/d.py", prelude="")

    assert codes(turnout, "dags") == []


def test_pools_are_judged_by_the_database_if_there_is_one(turnout):
    file = turnout.write(HEAD + 'with dag("a"): work(pool="etl")\nwith dag("b"): work(pool="etl")', prelude="")

    assert codes(turnout, file) == ["note unknown-target"]
    assert not (turnout.home / "turnout.db").exists()
    turnout("pools", "set", "other", "1")
    assert codes(turnout, file) == ["warning unknown-target"] * 2


def test_run_checks_against_the_stored_dags_unless_they_have_changed(turnout):
    up = turnout.write(HEAD + UP, "home/dags/up.py", prelude="")
    turnout("dags", "list")
    body = """
with dag("d"):
    (failing := task(lambda: 1 / 0, task_id="fail")()) >> wait("up", "laod")
    # turnout: ignore[unknown-target]
    failing >> ExternalTaskSensor(task_id="other", external_dag_id="up", external_task_id="silenced")
"""
    file = turnout.write(HEAD + body, prelude="")

    warned = turnout("run", file, exits=1).stderr
    assert "error[unknown-target]" in warned and "silenced" not in warned
    up.write_text(up.read_text().replace("work(outlets", "work('laod', outlets"))
    assert "unknown-target" not in turnout("run", file, exits=1).stderr
