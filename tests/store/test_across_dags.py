"""The queries across all DAGs, on SQLite and on PostgreSQL."""

import math

from msgspec import structs

from turnout.core import reasons
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph, Location, Resources, TaskSpec
from turnout.core.records import DagFile, RunRecord
from turnout.core.states import TaskState
from turnout.core.stream.events import Position
from turnout.operations.actor import Actor
from turnout.operations.admin import key_rotation, variables
from turnout.operations.overview import past, present
from turnout.secrets.files import VariableRecord
from turnout.store import runs, tables, versions
from turnout.store.across import actions, listings
from turnout.store.across.listings import Scope, TaskFilter
from turnout.store.stream import cursors
from turnout.web.pages.across import filters

GRAPH = Graph(dag_id="d", tasks=(TaskSpec(task_id="a"), TaskSpec(task_id="b", claim=Resources(pool="p"))))


def add_run(db, run_id, at, **of_a):
    dates = dict.fromkeys(["logical_date", "interval_start", "interval_end", "run_after", "queued_at"], at)
    with db.transaction():
        version = versions.save(db, GRAPH, DagFile("d.py", "", ""))
        runs.add(
            db, run := RunRecord(dag_id="d", run_id=run_id, version_id=version.id, reason=reasons.Started(), **dates)
        )
        indexes = (TaskInstanceRecord(task_id="b", map_index=index) for index in (0, 1))
        rows = [structs.asdict(each) | {"run": run.id} for each in (TaskInstanceRecord(task_id="a", **of_a), *indexes)]
        db.execute(tables.tasks.insert(), rows)


def pages(find):
    """Each place goes through an address."""
    found, after = [], None
    while not found or after:
        page, after = find(after and filters.place_named(filters.name_of_place(after)))
        found.append(page)
    return found


def tasks_by_page(db, most, **wanted):
    found = pages(lambda after: listings.find_tasks(db, Scope(), TaskFilter(**wanted), after, most))
    return [[f"{each.run.run_id} {each.task.key}" for each in page] for page in found]


def test_pages_leave_out_and_repeat_nothing_though_dates_are_equal(db):
    for run_id, at in [("x", 5.000001), ("old", 1.0), ("y", 5.000001), ("new", 9.0)]:
        add_run(db, run_id, at)
    order = ["new", "y", "x", "old"]

    found = pages(lambda after: listings.find_runs(db, Scope(), None, after, 2))
    assert [[run.run_id for run in page] for page in found] == [order[:2], order[2:]]
    every = [f"{run_id} {task}" for run_id in order for task in ("a", "b[0]", "b[1]")]
    assert tasks_by_page(db, 5) == [every[:5], every[5:10], every[10:]]


def test_a_search_that_stops_short_goes_on_from_there(db, monkeypatch):
    monkeypatch.setattr(listings, "RUNS_READ", (1, 2))
    for number in range(7):
        add_run(db, f"r{number}", number, state=TaskState.SKIPPED if number in (0, 4) else TaskState.SUCCESS)
    assert tasks_by_page(db, 5, state=TaskState.SKIPPED) == [["r4 a"], [], ["r0 a"]]


def test_a_try_is_in_the_pool_that_a_policy_gave_it(db):
    for number, claim in enumerate([None, Resources(pool="p"), Resources(pool="P"), Resources(queue="q")]):
        add_run(db, f"r{number}", -number, claim=claim)

    def found(**wanted):
        return [each for each in tasks_by_page(db, 50, **wanted)[0] if each.endswith("a")]

    assert (found(pool="p"), found(pool="default_pool"), found(queue="q")) == (["r1 a"], ["r0 a", "r3 a"], ["r3 a"])


def test_failures_are_grouped_by_exception_and_place_and_a_cut_is_told(db, monkeypatch):
    for at, (exception, line) in enumerate([("KeyError", 1), ("KeyError", 2), ("OSError", 1), ("KeyError", 1)]):
        reason = reasons.Raised(exception, f"at {at}", Location("d.py", line))
        add_run(db, f"r{at}", 0, state=TaskState.FAILED, reason=reason, ended_at=at)

    def found(until):
        causes, cut_at = past.failures(db, 0, until)
        return [(each.title, each.size) for each in causes], cut_at

    assert found(math.inf) == ([("KeyError at d.py:1", 2), ("OSError at d.py:1", 1), ("KeyError at d.py:2", 1)], None)
    monkeypatch.setattr(past, "MOST_READ", 2)
    assert found(3) == ([("OSError at d.py:1", 1), ("KeyError at d.py:2", 1)], 1)


def test_a_consumer_that_is_behind_is_stuck(db):
    cursors.claim(db, "statsd", "someone", lambda owner: True, Position())
    cursors.update(db, "statsd", "someone", caught_up_to=0)
    assert [each.title for each in present.waits(db).stuck] == ["The consumer of events statsd is behind"]


def test_old_values_can_be_read_after_the_key_has_been_rotated(db):
    variables.put(Actor.command_line(), db, [VariableRecord("region", "north", None)])
    # The key file keeps one earlier key.
    key_rotation.rotate(db), key_rotation.rotate(db)
    assert [each.details for each in actions.find(db, actions.ActionSearch(), 5)] == ["value: (none) → north"]
