"""`db ...`."""

import sqlite3
import subprocess
from contextlib import closing

import pytest
from harness import BIN, wait_until
from sqlalchemy import select

from turnout.core import reasons
from turnout.core.graph import Graph
from turnout.core.records import Backfill, DagFile, RunRecord
from turnout.core.states import RunState
from turnout.store import backfills, cleanup, runs, tables, versions
from turnout.store.cleanup import HistoryKind
from turnout.store.db.database import Database

OLD, CUTOFF, RECENT = 100.0, 200.0, 300.0
CLEAN = ("db", "clean", "--clean-before-timestamp", "2999-01-01")


@pytest.fixture
def db(each_database):
    with Database() as database:
        yield database


def add_run(db, run_id, *, at=OLD, text="", state=RunState.SUCCESS, **fields):
    dates = dict.fromkeys(["logical_date", "interval_start", "interval_end", "run_after", "queued_at", "ended_at"], at)
    with db.transaction():
        version = versions.save(db, Graph(dag_id="d"), DagFile("d.py", text, ""))
        reason = reasons.Triggered("cli")
        run = RunRecord(dag_id="d", run_id=run_id, version_id=version.id, state=state, reason=reason, **dates | fields)
        runs.add(db, run)
    return run.id


def column(db, which):
    return sorted(db.execute(select(which)).scalars())


def clean_as_counted(db):
    counted = cleanup.count(db, CUTOFF, set(HistoryKind))
    assert cleanup.clean(db, CUTOFF, set(HistoryKind), batch_size=2) == counted


def test_cleaning_keeps_the_runs_that_still_matter(db):
    for _ in range(2):
        backfills.add(db, Backfill(dag_id="d", from_date=0, to_date=0, max_active_runs=1, created_at=OLD))
    for number in range(3):
        add_run(db, f"old {number}", text="gone", at=OLD + number, run_type="scheduled")
        add_run(db, f"running {number}", state=RunState.RUNNING, ended_at=None)
    add_run(db, "queued", state=RunState.QUEUED, backfill_id=1)
    add_run(db, "of an open backfill", backfill_id=1)
    add_run(db, "of a closed backfill", backfill_id=2, state=RunState.FAILED)
    add_run(db, "calling back", owner="scheduler")
    add_run(db, "ended lately", ended_at=RECENT)
    add_run(db, "last scheduled", at=OLD + 9, run_type="scheduled", text="kept")
    db.execute(tables.versions.update().values(created_at=OLD))
    add_run(db, "of a recent version", text="recent")
    for at in (OLD, RECENT):
        db.execute(tables.actions.insert(), {"at": at, "user": "u", "what": "paused"})

    clean_as_counted(db)

    assert column(db, tables.runs.c.run_id) == [
        *("calling back", "ended lately", "last scheduled", "of an open backfill", "queued"),
        *("running 0", "running 1", "running 2"),
    ]
    assert column(db, tables.changes.c.run) == column(db, tables.runs.c.id)
    assert column(db, tables.backfills.c.id) == [1]
    assert column(db, tables.sources.c.text) == ["", "kept", "recent"]
    assert column(db, tables.actions.c.at) == [RECENT]


def test_cleaning_keeps_the_asset_events_that_still_matter(db):
    old, recent = add_run(db, "old"), add_run(db, "recent", at=RECENT)
    for event, at in enumerate([OLD, OLD, OLD, OLD, RECENT], start=1):
        db.execute(tables.asset_events.insert(), {"id": event, "at": at, "record": {}})
    for event, run in {2: old, 3: recent, 4: None}.items():
        db.execute(tables.asset_deliveries.insert(), {"dag_id": "d", "event": event, "run": run})

    clean_as_counted(db)

    assert column(db, tables.asset_events.c.id) == [3, 4, 5]


def test_cleaning_beside_a_scheduler_and_resetting_without_one(turnout):
    turnout.add_dag("with DAG('d'):\n    task(lambda: 1, task_id='one')()")
    scheduler = turnout.start("scheduler")
    turnout("dags", "trigger", "d", "--wait")
    wait_until(lambda: {"table": "dag_run", "rows": "1"} in turnout.rows(*CLEAN, "--dry-run"))

    refused = subprocess.run([BIN / "turnout", *CLEAN], env=turnout.env, input="n\n", capture_output=True, text=True)
    assert (refused.returncode, refused.stdout.strip()) == (1, "")
    assert "1 of xcom, 1 of rendered_task_instance_fields, 1 of dag_run and 1 of log" in refused.stderr
    assert "Did you mean 'dag_run'?" in turnout(*CLEAN, "-y", "-t", "xcom,dagrun", exits=1).stderr
    assert turnout.rows(*CLEAN, "-y", "-t", "xcom,job,task_instance") == [{"table": "xcom", "rows": "1"}]
    assert {"table": "dag_run", "rows": "1"} in turnout.rows(*CLEAN, "-y", "--skip-archive")

    turnout("dags", "trigger", "d", "--wait")
    assert "A scheduler is running" in turnout("db", "reset", "-y", exits=1).stderr
    assert len(turnout.rows("dags", "list-runs", "d")) == 1
    scheduler.terminate()
    scheduler.wait()
    turnout("db", "reset", "-y")
    assert turnout.rows("dags", "list-runs", "d") == []


def test_no_reset_under_a_run_in_the_foreground(turnout):
    path = turnout.write("with DAG('d'):\n    task(lambda: (HERE / 'began').touch() or time.sleep(600), task_id='t')()")
    turnout.start("run", path)
    wait_until((turnout.folder / "began").exists)
    assert "is running a DAG" in turnout("db", "reset", "-y", exits=1).stderr


def test_start_up_scripts_can_go_by_the_exit_status(turnout):
    file = turnout.home / "turnout.db"
    assert turnout("db", "init", program="airflow").stdout == ""
    turnout("db", "check-migrations")
    with closing(sqlite3.connect(file)) as db, db:
        db.execute(f"UPDATE {tables.VERSION_TABLE} SET version_num = '9999'")
    assert "newer Turnout" in turnout("db", "migrate", exits=1).stderr
    file.write_text("This is not a database. " * 100)
    assert turnout("db", "check", "--retry", 2, "--retry-delay", 0, exits=1).stderr.count("cannot be used") == 3
