"""What must be the same on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from msgspec.structs import replace

from turnout import dag_folder
from turnout.core import events, reasons
from turnout.core.graph import Graph, TaskSpec
from turnout.core.lease_info import SchedulerInfo
from turnout.core.machine.run import RunStateMachine
from turnout.core.records import SCHEDULER, DagFile, RunRecord
from turnout.core.states import TaskKey
from turnout.core.task_requests import PullXComs, PushXCom, SetVariable
from turnout.core.topology import Topology
from turnout.secrets.connections import ConnectionRecord
from turnout.store import changes, connections, dags, ownership, runs, variables, versions, xcoms
from turnout.store.cluster import leases
from turnout.store.dags import FileRecord
from turnout.store.db.database import Database
from turnout.store.write_batch import WriteBatch

GRAPH = Graph(dag_id="d", tasks=tuple(TaskSpec(task_id=name) for name in ("b", "B", "a_b", "a.c", "é")))
MICROSECOND = 1767355200.000001


def add_run(db, dag_id="d", run_id="r", at=MICROSECOND):
    dates = dict.fromkeys(["logical_date", "interval_start", "interval_end", "run_after", "queued_at"], at)
    with db.transaction():
        version = versions.save(db, GRAPH, DagFile("d.py", "print('100%s')", ""))
        runs.add(
            db, run := RunRecord(dag_id=dag_id, run_id=run_id, version_id=version.id, reason=reasons.Started(), **dates)
        )
    return run


def test_a_run_reads_back_as_the_batch_wrote_it(db):
    record, core, batch = add_run(db), RunStateMachine(Topology(GRAPH)), WriteBatch(db)
    failure = events.Failed(reasons.Raised("Error", "nul \0, percent %s, quote ', and 🚂"))
    recorded = []
    for event in (events.Begin(), events.Admit(TaskKey("b")), events.Ended(TaskKey("b"), 1, failure)):
        batch.record(record, step := core.apply(event, MICROSECOND))
        batch.before_commit(partial(batch.write_outputs, record, TaskKey("b"), {"key": f'"{len(recorded)}"'}))
        batch.commit()
        last, recorded = len(recorded), recorded + step.changes

    assert runs.find(db, "d", at=MICROSECOND) == [record]
    assert runs.instances(db, record.id) == sorted(core.table, key=lambda each: each.task_id.encode())
    # The start of a try also records the version that it runs.
    versioned = [
        replace(each, version_id=record.version_id) if each.state == "running" and each.key else each
        for each in recorded
    ]
    assert changes.of_run(db, record.id)[1:] == versioned
    assert [each.value for each in xcoms.pull(db, PullXComs("d", "r", ("b",), "key", (-1,)))] == [f'"{last}"']


def test_prior_dates_give_the_latest_value_of_each_task(db):
    for day, task_ids in {3: [], 2: ["b"], 1: ["b", "B"], 4: ["b", "B"]}.items():
        run = add_run(db, run_id=f"day {day}", at=day)
        for task_id in task_ids:
            xcoms.push(db, run.id, PushXCom(TaskKey(task_id), "key", str(day)), 0)

    def pulled(task_ids):
        return [each.value for each in xcoms.pull(db, PullXComs("d", "day 3", task_ids, "key", None, True))]

    assert (pulled(("b", "B", "é")), pulled(None)) == (["2", "1"], ["2"])


def test_deleting_a_run_takes_all_of_it_and_never_frees_its_id(db):
    record, batch = add_run(db), WriteBatch(db)
    batch.record(record, RunStateMachine(Topology(GRAPH)).apply(events.Begin(), 0))
    batch.commit()
    runs.delete(db, [record.id])
    assert (runs.instances(db, record.id), changes.of_run(db, record.id)) == ([], [])
    assert add_run(db).id > record.id


def test_ids_are_in_the_order_of_their_bytes(db):
    for task in GRAPH.tasks:
        add_run(db, task.task_id)
    assert runs.dag_ids(db) == ["B", "a.c", "a_b", "b", "é"]


def test_a_dag_keeps_its_pause_when_its_file_is_stored_again(db):
    def store(text):
        with db.transaction():
            dags.record_file(db, FileRecord("d.py", (), (), None, 0, 0), DagFile("d.py", text, ""), [GRAPH])
        return dags.get(db, "d")

    before = store("old")
    dags.set_paused(db, "d", not before.is_paused)
    after = store("new")
    assert (after.is_paused, after.version_id) == (not before.is_paused, before.version_id + 1)


def test_an_import_error_may_hold_any_character(db):
    dags.record_failure(db, FileRecord("d.py", (), (), "before \0 after", 0, 0))
    assert dags.file(db, "d.py").error.endswith(" after")


def test_variables_and_connections_are_overwritten(db):
    variables.put(db, SetVariable("key", "one", "kept"))
    variables.put(db, SetVariable("key", "two"))
    for host in ("old", "new"):
        connections.put(db, record := ConnectionRecord("c", "http", host=host, password="secret"))
    assert (variables.get(db, "key"), variables.find(db, "key").description) == ("two", "kept")
    assert (connections.get(db, "c"), len(connections.numbers(db))) == (record, 1)


def test_a_transaction_that_fails_leaves_nothing(db):
    with pytest.raises(ZeroDivisionError), db.transaction():
        variables.put(db, SetVariable("key", "value"))
        _ = 1 / 0
    assert variables.keys(db) == []


def test_what_a_transaction_reads_holds_until_its_commit(each_database):
    def count_up(_):
        with Database() as db:
            for _ in range(10):
                with db.transaction():
                    variables.put(db, SetVariable("n", str(int(variables.get(db, "n") or 0) + 1)))

    # They also all find the database empty, and only one may set it up.
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(count_up, range(4)))
    with Database() as db:
        assert variables.get(db, "n") == "40"


def test_a_cursor_sees_each_change_once(db):
    add_run(db, run_id="before")
    cursor, counts = changes.since(db, None)
    assert counts == {}
    add_run(db, run_id="one"), add_run(db, run_id="two")
    cursor, counts = changes.since(db, cursor)
    assert counts == {(True, "queued"): 2}
    assert changes.since(db, cursor) == (cursor, {})


def test_owners_are_listed_once_each(db):
    for number, owner in enumerate([None, "scheduler-1-a", SCHEDULER, "run-2-b", SCHEDULER]):
        runs.update(db, add_run(db, run_id=str(number)), owner=owner)
    assert ownership.owners(db) == ["run-2-b", SCHEDULER, "scheduler-1-a"]


@pytest.mark.parametrize("each_database", ["postgres"], indirect=True)
def test_leases_are_found_by_kind_or_by_name(db):
    names = ["run-1-a", "scheduler-1-a", "scheduler-2-b"]
    for name in names:
        leases.take(db, name, SchedulerInfo("here"), 60)

    def found(owner):
        return sorted(lease.owner for lease in leases.find(db, owner))

    assert (found(None), found(SCHEDULER), found("scheduler-1-a")) == (names, names[1:], names[1:2])
    assert sorted(leases.of_schedulers(db)) == names[1:]


def test_a_duplicate_of_a_file_that_has_changed_since_is_to_be_parsed_again(db, tmp_path):
    def parse(name):
        record = FileRecord(path := str(tmp_path / name), (dag_folder.stamp(path),), (), None, 0, 0)
        with db.transaction():
            dags.record_file(db, record, DagFile(path, "", ""), [GRAPH])
        return record

    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text("DAG('d')")
    parse("b.py")
    assert "already used" in (duplicate := parse("a.py")).error and dag_folder.unchanged(duplicate.stamps)
    (tmp_path / "b.py").write_text("")
    assert not dag_folder.unchanged(parse("a.py").stamps)
