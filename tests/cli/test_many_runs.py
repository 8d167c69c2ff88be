"""What listing and cleaning cost as runs pile up, counted in steps of SQLite's virtual machine."""

import itertools

import pytest
from click.testing import CliRunner
from msgspec import structs
from sqlalchemy import Engine, event

from turnout.cli import main
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph, TaskSpec
from turnout.core.records import Backfill, DagFile
from turnout.store import backfills, tables, versions
from turnout.store.db.database import Database

DATES = ("logical_date", "interval_start", "interval_end", "run_after", "queued_at", "ended_at")


def add_runs(numbers):
    """A minute apart. Every other one is of one backfill."""
    with Database() as db, db.transaction():
        version = versions.save(db, Graph(dag_id="d", tasks=(TaskSpec(task_id="t"),)), DagFile("d.py", "", ""))
        backfill = Backfill(dag_id="d", from_date=0, to_date=0, max_active_runs=1, created_at=0)
        backfills.add(db, backfill)
        kinds = {"run_type": "scheduled", "backfill_id": None}, {"run_type": "backfill", "backfill_id": backfill.id}
        same = {"dag_id": "d", "version_id": version.id, "state": "failed", "conf": "{}", "triggered_by": "test"}
        rows = [same | kinds[n % 2] | dict.fromkeys(DATES, n * 60) | {"run_id": f"r{n}"} for n in numbers]
        db.execute(tables.runs.insert(), rows)


def cost(command, exits=0):
    steps = itertools.count()

    def count_steps(connection, _):
        connection.set_progress_handler(lambda: next(steps) < 0, 10)

    event.listen(Engine, "connect", count_steps)
    try:
        done = CliRunner().invoke(main, command, catch_exceptions=False)
    finally:
        event.remove(Engine, "connect", count_steps)
    assert done.exit_code == exits, done.output
    return next(steps)


@pytest.mark.parametrize(
    ("command", "exits"),
    [
        ("dags list-runs d", 0),
        ("dags list-runs d --state success -o json", 0),
        ("dags list-runs d --no-backfill --limit 5", 0),
        ("dags list-runs d -s 1970-01-01T01:00 -e 1970-01-01T02:00 -o json", 0),
        ("dags state d 1970-01-01T00:07:00", 0),
        ("tasks state d t r7", 0),
        ("dags state d mistyped", 1),
        ("dags list-runs mistyped", 1),
    ],
)
def test_looking_costs_no_more_with_ten_times_the_runs(command, exits):
    add_runs(range(1100))
    few = cost(command, exits)
    add_runs(range(1100, 11_000))
    assert 0 < cost(command, exits) < few * 1.1


@pytest.mark.parametrize("which", ["--only-failed", "--only-running", "--only-failed -t t -d"])
def test_a_clearing_costs_by_what_it_matches(which):
    def add_successes(numbers):
        add_runs(numbers)
        with Database() as db, db.transaction():
            db.execute(tables.runs.update().values(state="success"))
            task = structs.asdict(TaskInstanceRecord(task_id="t"))
            rows = [task | {"run": n + 1, "state": "success" if n else "failed"} for n in numbers]
            db.execute(tables.tasks.insert(), rows)

    command = f"tasks clear d {which} --dry-run"
    add_successes(range(300))
    few = cost(command)
    add_successes(range(300, 3000))
    assert 0 < cost(command) < few * 1.1
    assert ("d r0 t: failed" in CliRunner().invoke(main, command).stdout) == ("failed" in which)


def test_cleaning_costs_the_same_for_each_run():
    command = "db clean --clean-before-timestamp 2000-01-01 -y"
    add_runs(range(300))
    few = cost(command)
    add_runs(range(300, 3300))
    assert few * 5 < cost(command) < few * 11


def test_only_a_table_is_cut_short(turnout):
    add_runs(range(1001))
    table = turnout("dags", "list-runs", "d")
    assert (table.stdout.count("failed"), "--limit 0" in table.stderr) == (1000, True)
    assert turnout("dags", "list-runs", "d", "--limit", 0).stdout.count("failed") == 1001
    assert len(turnout.rows("dags", "list-runs", "d")) == 1001
    rows = turnout.rows("dags", "list-runs", "d", "--no-backfill", "--limit", 2)
    assert [row["run_id"] for row in rows] == ["r1000", "r998"]
