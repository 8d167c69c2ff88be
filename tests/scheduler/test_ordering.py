"""In which order the engine stores, starts and stops things. The executor is the test's own, and starts no process."""

import random
import time

import pytest
from random_dags import random_graph

from turnout.control import create_run
from turnout.control.run_request import RunRequest
from turnout.core import events, lengths, reasons
from turnout.core.graph import Graph, Resources, Retry, Role, TaskSpec
from turnout.core.records import DagFile
from turnout.core.rules import TriggerRule
from turnout.core.states import TaskKey
from turnout.core.task_requests import PullXComs
from turnout.core.ticks import Delta
from turnout.core.timetables import DeltaIntervals, Window
from turnout.core.topology import Topology
from turnout.executors.base import Attempt
from turnout.operations.workspace import Workspace
from turnout.runner.ipc.protocol import TaskResult
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.engine import Engine
from turnout.scheduler.observer import Observer
from turnout.scheduler.run_creator import RunCreator
from turnout.store import dags, runs, versions, xcoms
from turnout.store.db.database import Database, DatabaseUnavailable

SUCCESS, FAILURE = events.Succeeded(), events.Failed(reasons.Died(1))


class ManualAttempt(Attempt):
    def __init__(self, context, owner, instance):
        super().__init__(owner, instance.key, instance.launch, instance.try_number)
        self._context, self.run = context, owner
        context.batch.after_commit(self._start)

    def end(self, outcome=SUCCESS, *, has_callback=False):
        self._context.running.remove(self)
        if has_callback:
            self._wait_for_callback()
        self.run.end_try(self, TaskResult(outcome, {"key": "1"}))
        if not has_callback:
            self.exit()

    def exit(self):
        self._close()

    def kill(self):
        raise AssertionError("Nothing here is killed.")

    def _start(self):
        # Another connection sees only what is committed.
        stored = runs.instance(self._context.outside, self.run.record.id, self.key)
        assert stored.launch == self.launch
        self._context.running.append(self)
        self._context.done.append(f"start {self.run.record.run_id}.{self.key}")

    def _terminate(self):
        self._context.batch.after_commit(lambda: self._context.done.append(f"stop {self.run.record.run_id}.{self.key}"))


class Scheduler(SchedulerContext):
    """It is its own executor. `done` is what it has been told to do, in order."""

    def __init__(self, workspace, outside):
        super().__init__(workspace.db, workspace.dag_processes, workspace.api, Observer(), lambda message: None)
        self.outside, self.engine, self.running, self.done = outside, Engine(self), [], []

    def executor_for(self, task):
        return self

    def launch(self, owner, instance, task):
        owner.apply(events.Admit(instance.key))
        return ManualAttempt(self, owner, instance)

    def begin(self, graph, run_id="r"):
        with self.db.transaction():
            version = versions.save(self.db, graph, DagFile("d.py", "", ""))
            record = create_run.create(self.db, version, RunRequest(run_id=run_id), self.owner)
        return self.engine.take(record, version)

    def turn(self, *, fails=False):
        """What was done in this turn."""
        errors = [DatabaseUnavailable("It is locked.")] * fails

        def write():
            if errors:
                raise errors.pop()

        self.batch.include(write)
        self.engine.commit_and_dispatch()
        done, self.done = self.done, []
        return done


@pytest.fixture
def scheduler(monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__PARALLELISM", "2")
    with Workspace(spawn=lambda *_: pytest.fail("A process was started.")) as workspace, Database() as outside:
        yield Scheduler(workspace, outside)


def graph(*tasks, **options):
    """Each task is a TaskSpec, or its id followed by those of its upstream tasks."""
    specs = [TaskSpec(task_id=each[0], upstream=tuple(each[1:])) if isinstance(each, str) else each for each in tasks]
    return Graph(dag_id="d", tasks=tuple(specs), **options)


def test_launches_and_stops_wait_for_a_commit_that_succeeds(scheduler):
    run = scheduler.begin(graph("a"))
    assert (scheduler.turn(fails=True), scheduler.turn()) == ([], ["start r.a"])

    run.apply_request(events.FailRun())
    assert (scheduler.turn(fails=True), scheduler.turn()) == ([], ["stop r.a"])


def test_a_cleared_task_starts_again_only_when_its_last_try_is_gone(scheduler):
    run = scheduler.begin(graph("a"))
    scheduler.turn()
    run.apply_request(events.Clear((TaskKey("a"),)))
    assert (scheduler.turn(), scheduler.turn()) == (["stop r.a"], [])

    scheduler.running[0].end(FAILURE)
    assert scheduler.turn() == ["start r.a"]


def test_the_task_below_waits_for_a_callback(scheduler):
    scheduler.begin(graph("a", "ba"))
    scheduler.turn()
    (attempt := scheduler.running[0]).end(has_callback=True)
    assert scheduler.turn() == []

    attempt.exit()
    assert scheduler.turn() == ["start r.b"]


def test_the_most_urgent_task_goes_first_and_equal_runs_take_turns(scheduler):
    for run_id in "xy":
        scheduler.begin(graph("a", "b"), run_id)
    scheduler.begin(graph(TaskSpec(task_id="urgent", claim=Resources(weight=9))), "z")
    started = scheduler.turn()
    while scheduler.running:
        scheduler.running[0].end()
        started += scheduler.turn()

    assert started == [f"start {each}" for each in ("z.urgent", "x.a", "y.a", "x.b", "y.b")]


def test_a_result_that_has_arrived_is_not_overtaken_by_a_stop(scheduler):
    run = scheduler.begin(graph("a", "ba"))
    scheduler.turn()
    scheduler.running[0].end()
    run.apply_after_results(events.Stop(reasons.Interrupted("SIGINT")))

    assert scheduler.turn() == []
    assert [each.state for each in runs.instances(scheduler.outside, run.record.id)] == ["success", "skipped"]


def test_a_task_that_is_failed_by_an_earlier_result_of_the_same_turn_leaves_no_xcom(scheduler):
    run = scheduler.begin(graph("a", "b", fail_fast=True))
    scheduler.turn()
    scheduler.running[0].end(FAILURE)
    scheduler.running[0].end()
    scheduler.turn()

    assert run.instance(TaskKey("b")).state == "failed"
    assert xcoms.pull(scheduler.outside, PullXComs("d", "r", ("b",), None)) == []


def test_a_task_has_ended_when_its_result_came_and_not_when_it_was_stored(scheduler):
    run = scheduler.begin(graph("a"))
    scheduler.turn()
    scheduler.running[0].end()
    before_the_commit = time.time()
    scheduler.turn()

    assert run.instance(TaskKey("a")).ended_at <= before_the_commit


def test_however_commits_fail_each_launch_starts_once_and_all_is_stored(scheduler):
    for seed in range(25):
        rng, started = random.Random(seed), []
        run = scheduler.begin(random_graph(rng, 8, teardown=True), f"r{seed}")
        while scheduler.engine.runs:
            started += scheduler.turn(fails=rng.random() < 0.4)
            assert len(scheduler.running) <= 2
            for attempt in rng.sample(scheduler.running, rng.randint(0, len(scheduler.running))):
                attempt.end(rng.choice([SUCCESS, SUCCESS, FAILURE]))

        stored = runs.instances(scheduler.outside, run.record.id)
        assert stored == sorted(run.machine.table, key=lambda each: each.key), seed
        assert sorted(started) == [f"start r{seed}.{each.key}" for each in stored if each.launch], seed


@pytest.mark.parametrize("second_setup", ["is_stopped", "fails"])
def test_a_teardown_stays_owed_when_its_setup_is_cleared(scheduler, second_setup):
    rule, retry = TriggerRule.ALL_DONE_SETUP_SUCCESS, Retry(times=1, delay=0)
    down = TaskSpec(task_id="down", upstream=("up", "work"), role=Role.TEARDOWN, rule=rule, retry=retry)
    work = TaskSpec(task_id="work", upstream=("up",))
    run = scheduler.begin(graph(TaskSpec(task_id="up", role=Role.SETUP), work, down))
    scheduler.turn()
    scheduler.running[0].end()
    assert scheduler.turn() == ["start r.work"]
    for _ in range(2):
        run.apply_request(events.Clear((TaskKey("work"),)))
    scheduler.running[0].end(FAILURE)

    if second_setup == "fails":
        assert scheduler.turn()[-1] == "start r.up"
        scheduler.running[0].end(FAILURE)
    else:
        run.apply_request(events.FailRun())

    assert scheduler.turn()[-1] == "start r.down"
    scheduler.running[0].end(FAILURE)
    scheduler.turn()
    run.apply(events.Tick())
    assert scheduler.turn() == ["start r.down"]


def test_the_teardown_of_a_stopped_run_does_not_wait_for_the_run_before(scheduler):
    tidy = TaskSpec(task_id="tidy", role=Role.TEARDOWN, claim=Resources(depends_on_past=True))
    first = scheduler.begin(graph(tidy), "first")
    with scheduler.db.transaction():
        runs.update(scheduler.db, first.record, logical_date=0.0)
    assert scheduler.turn() == ["start first.tidy"]
    second = scheduler.begin(graph(tidy), "second")
    assert scheduler.turn() == []

    second.apply_request(events.FailRun())
    scheduler.past_waits.wake_all()
    scheduler.loop.wait()

    assert scheduler.turn() == ["start second.tidy"]


def test_a_waiting_task_that_the_new_version_maps_is_expanded(scheduler):
    run = scheduler.begin(graph("a", "b"))
    mapped = graph("a", TaskSpec(task_id="b", expansion="b"), expansions={"b": lengths.Fixed(2)})

    run.machine.apply(events.Clear((TaskKey("a"),), resume=events.Resume(2)), 0, Topology(mapped))

    assert {str(each.key) for each in run.machine.table} == {"a", "b[0]", "b[1]"}


def test_a_long_catch_up_is_spread_over_turns(scheduler):
    hourly = DeltaIntervals(Delta(seconds=3600))
    dag = graph("a", schedule=hourly, window=Window(0.0, catchup=True), max_active_runs=100)
    with scheduler.db.transaction():
        dags.record_file(scheduler.db, dags.FileRecord("d.py", (), (), None, 0, 0), DagFile("d.py", "", ""), [dag])
    creator, counts = RunCreator(scheduler), [0]
    creator.refresh()

    while creator.advance():
        counts.append(len(runs.find(scheduler.db, "d", limit=1000)))
        scheduler.loop.wake_in(0)
        scheduler.loop.wait()

    assert counts[1] < counts[-1] == 100
