"""Reading the stream of events from a stored position."""

import random
import time

import pytest

from turnout.core import reasons
from turnout.core.assets import AssetEvent, AssetEventRecord, AssetSpec
from turnout.core.events import Change
from turnout.core.graph import Graph
from turnout.core.records import DagFile, RunRecord
from turnout.core.states import TaskKey, TaskState
from turnout.core.stream.events import AssetUpdated, TaskChanged
from turnout.store import assets, changes, runs, tables, versions
from turnout.store.db.database import Database
from turnout.store.stream import reader

pytestmark = pytest.mark.usefixtures("each_database")

TRY = [TaskState(each) for each in ("scheduled", "running", "deferred", "scheduled", "running", "up_for_retry")]


@pytest.fixture
def db():
    with Database() as db:
        yield db


def add_run(db, run_id):
    times = dict.fromkeys(["logical_date", "interval_start", "interval_end", "run_after", "queued_at"], time.time())
    with db.transaction():
        version = versions.save(db, Graph(dag_id="d"), DagFile("/d.py", "", "/"))
        runs.add(
            db,
            run := RunRecord(
                dag_id="d", run_id=run_id, version_id=version.id, reason=reasons.Triggered("cli"), **times
            ),
        )
    return run


def add_step(db, run, step):
    """The task goes through one try after another."""
    tries, place = divmod(step, len(TRY))
    change = Change(TaskKey("t"), tries + (place > 0), TRY[place], reasons.Started(), time.time())
    db.execute(changes.INSERT, changes.to_row(run, change))


def read(stream):
    events = list(stream.next_page())
    return events if stream.is_at_end else events + read(stream)


def test_readers_that_stop_anywhere_give_what_one_that_never_stops_gives(db, monkeypatch):
    dice, start = random.Random(19), reader.end(db)
    steps = {run.id: [run, 0] for run in [add_run(db, f"r{number}") for number in range(3)]}
    with db.transaction():
        for _ in range(150):
            if dice.random() < 0.2:
                assets.add_event(db, AssetEventRecord(AssetEvent(AssetSpec("a", "a")), time.time()))
            else:
                add_step(db, *(entry := steps[dice.choice(list(steps))]))
                entry[1] += 1
    whole = read(reader.StreamReader(db, start))
    assert len(whole) == 153
    assert [each.at for each in whole] == sorted(each.at for each in whole)
    of_tasks = [each for each in whole if isinstance(each, TaskChanged)]
    starts = {(each.run.id, each.instance.try_number): each.at for each in of_tasks if each.starts_try}
    assert len(starts) == sum((count + len(TRY) - 2) // len(TRY) for _, count in steps.values())
    for ended in [each for each in of_tasks if each.instance.state is TaskState.UP_FOR_RETRY]:
        task = ended.instance
        assert (task.started_at, task.ended_at) == (starts[ended.run.id, task.try_number], ended.at)

    monkeypatch.setattr(reader, "PAGE", 7)
    delivered, stream = [], reader.StreamReader(db, start)
    while not stream.is_at_end:
        for event in stream.next_page():
            if dice.random() < 0.15:
                stream = reader.StreamReader(db, stream.position)
                break
            delivered.append(event)
    assert delivered == whole


def test_nothing_is_passed_over_when_the_newest_run_is_deleted(db):
    add_run(db, "old")
    stream = reader.StreamReader(db, reader.end(db))
    add_step(db, deleted := add_run(db, "deleted"), 0)
    assert len(read(stream)) == 2
    db.execute(tables.runs.delete().where(tables.runs.c.id == deleted.id))
    for name in ("a", "b", "c"):
        add_run(db, name)
    assert [each.run.run_id for each in read(stream)] == ["a", "b", "c"]


def test_history_from_airflow_is_not_sent_but_what_then_happens_to_it_is(db):
    stream = reader.StreamReader(db, reader.end(db))
    add_step(db, run := add_run(db, "imported"), 0)
    with db.transaction():
        number = assets.add_past_event(db, AssetEventRecord(AssetEvent(AssetSpec("a", "a")), 1.0))
    db.execute(tables.imported_events.insert(), {"airflow_id": 1, "at": 1.0, "event": number})
    row = {"dag_id": "d", "run_id": "imported", "run_type": "manual", "logical_date": 0, "imported_at": time.time()}
    empty = {"is_left": False, "tasks": 0, "tasks_updated_at": 0, "notes_updated_at": 0, "has_graph": True}
    db.execute(tables.imported_runs.insert(), row | empty)
    add_step(db, run, 1)
    [event] = read(stream)
    assert not isinstance(event, AssetUpdated)
    assert (event.previous, event.instance.state) == (TaskState.SCHEDULED, TaskState.RUNNING)
