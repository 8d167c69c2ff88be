"""Random DAGs, driven through the core by random events in random order."""

import csv
import random
from collections import Counter

import msgspec
import pytest
from harness import ROOT
from random_dags import random_graph

from turnout.analysis.wording import brief
from turnout.core import events, reasons, skips
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Role
from turnout.core.machine import clear_and_mark
from turnout.core.machine.run import RunStateMachine
from turnout.core.states import FAILURES, FINISHED, UNMAPPED, RunState, TaskKey, TaskState
from turnout.core.topology import Topology

pytestmark = pytest.mark.slow

COUNTED = ("success", "failed", "skipped", "upstream_failed", "unfinished")

# The judge is Airflow's recorded table, and not the rule table under test.
with (ROOT / "tests/cases/trigger-rules.csv").open() as file:
    AIRFLOW = {
        (row["trigger_rule"], *(int(row[name]) for name in COUNTED)): row["decision"] for row in csv.DictReader(file)
    }


class Driver:
    """Plays the scheduler: it knows of the run only what the steps have told it."""

    def __init__(self, seed, teardown=False):
        self.rng = rng = random.Random(seed)
        teardown = teardown or seed % 3 == 0
        graph = random_graph(rng, rng.randint(1, 14), mapping=seed % 2, teardown=teardown, retries=True)
        graph = msgspec.structs.replace(graph, fail_fast=rng.random() < 0.05, timeout=rng.choice([None] * 9 + [20]))
        self.topology = Topology(graph)
        self.run = RunStateMachine(self.topology)
        self.now = 0.0
        self.stored = {}
        self.reason = None
        self.delivered = []
        self.rules_checked = 0

    def apply(self, event):
        step = self.run.apply(event, self.now)
        for change in step.changes:
            assert brief(change.reason)
            before = self.stored.get(change.key)
            assert not (before and before.state in FINISHED), f"{change} follows {before}"
        self.keep(step)
        for change in step.changes:
            if isinstance(change.reason, reasons.Ruled | reasons.NothingToDo) and change.state not in (
                TaskState.SKIPPED,
                TaskState.UPSTREAM_FAILED,
            ):
                self.check_rule(change.key)
        return step

    def keep(self, step):
        for key in step.removed:
            self.stored.pop(key, None)
        self.stored |= {key: msgspec.structs.replace(instance) for key, instance in step.touched.items()}
        self.reason = next((change.reason for change in reversed(step.changes) if not change.key), self.reason)
        assert self.current() == {instance.key: instance for instance in self.run.table}

    def current(self):
        return {key: each for key, each in self.stored.items() if each.state is not TaskState.REMOVED}

    def check_rule(self, key):
        spec = self.topology.tasks[key.task_id]
        upstream = [
            instance
            for instance in self.current().values()
            if instance.task_id in spec.upstream
            and (
                spec.expansion is None
                or self.topology.tasks[instance.task_id].expansion != spec.expansion
                or instance.map_index in (UNMAPPED, key.map_index)
            )
        ]
        counts = Counter(each.state.value if each.state.finished else "unfinished" for each in upstream)
        rule = "all_done" if spec.role is Role.TEARDOWN else spec.rule.value
        if decision := AIRFLOW.get((rule, *(counts[name] for name in COUNTED))):
            assert decision == "run", (key, rule, counts)
            self.rules_checked += 1

    def in_state(self, state):
        return [instance for instance in self.stored.values() if instance.state is state]

    def outcome(self, instance):
        rng, children = self.rng, self.topology.downstream[instance.task_id]
        chosen = {child for child in children if rng.random() < 0.5}
        branch = reasons.Decided("branch", repr(chosen), skips.unchosen(self.topology, instance.task_id, chosen))
        items = rng.randrange(2 if self.topology.tasks[instance.task_id].expansion else 4)
        return rng.choice(
            [events.Succeeded(items=items)] * 8
            + [events.Succeeded(branch, items)] * 2
            + [events.Failed(reasons.Died(-9), may_retry=rng.random() < 0.8)] * 3
            + [events.Skipped(reasons.SkippedItself("no work")), events.PokeLater(self.now + 1)]
            + [events.Deferred(events.Deferral("Trigger", "{}", "resume", "{}"), rng.choice([None, self.now + 2]))]
        )

    def possible_events(self):
        yield from (events.Admit(each.key) for each in self.in_state(TaskState.SCHEDULED))
        yield from (
            events.Ended(each.key, each.launch, self.outcome(each)) for each in self.in_state(TaskState.RUNNING)
        )
        for each in self.in_state(TaskState.DEFERRED):
            yield events.Fired(each.key, each.launch, events.TriggerResult())
        if any(each.due_at is not None for each in self.stored.values()):
            yield events.Tick()

    def restart(self):
        stored = msgspec.json.decode(msgspec.json.encode(list(self.stored.values())), type=list[TaskInstanceRecord])
        self.run = RunStateMachine(self.topology, stored, started_at=self.run.started_at, reason=self.reason)
        assert self.apply(events.Begin()).changes == []

    def drive(self):
        self.apply(events.Begin())
        for _ in range(5000):
            if self.run.state.finished:
                return
            if self.delivered and self.rng.random() < 0.1:
                assert self.apply(self.rng.choice(self.delivered)).changes == [], "a repeated message changed something"
            if self.rng.random() < 0.05:
                self.restart()
            choices = list(self.possible_events())
            assert choices, f"stuck: {self.stored}"
            event = self.rng.choice(choices)
            self.now = max(self.now, self.run.next_due) if isinstance(event, events.Tick) else self.now + 0.01
            self.apply(event)
            if isinstance(event, events.Ended | events.Fired):
                self.delivered.append(event)
        pytest.fail("The run did not end.")


@pytest.mark.parametrize("batch", range(4))
def test_every_run_ends_by_the_rules(batch):
    rules_checked = 0
    for seed in range(batch * 400, (batch + 1) * 400):
        driver = Driver(seed)
        try:
            driver.drive()
            tasks = driver.stored.values()
            assert all(task.state.finished and task.reason for task in tasks)
            assert all(task.try_number <= task.max_tries + 1 for task in tasks)
            if not (driver.run.graph.fail_fast or driver.run.graph.timeout):
                failed = any(task.state in FAILURES and task.task_id in driver.topology.leaves for task in tasks)
                assert driver.run.state is (RunState.FAILED if failed else RunState.SUCCESS)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
        rules_checked += driver.rules_checked
    assert rules_checked > 1000


class Meddler(Driver):
    """A user who clears and marks tasks, during the run and after it."""

    def __init__(self, seed, teardown=False):
        super().__init__(seed, teardown)
        self.patience = 4

    def request(self):
        self.patience -= 1
        keys = tuple(self.rng.sample(sorted(self.stored), self.rng.randint(1, min(3, len(self.stored)))))
        state = self.rng.choice([None, None, TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED])
        return events.Mark(keys, state, None) if state else events.Clear(keys, None)

    def possible_events(self):
        yield from (ordinary := list(super().possible_events()))
        if ordinary and self.patience > 1:
            yield self.request()

    def apply(self, event):
        if not isinstance(event, events.Clear | events.Mark):
            return super().apply(event)
        preview = clear_and_mark.plan(self.topology, list(self.stored.values()), event)
        step = self.run.apply(event, self.now)
        for kind, foreseen in [(reasons.Marked, preview.marked), (reasons.Cleared, preview.reset)]:
            changed = {change.key for change in step.changes if change.key and isinstance(change.reason, kind)}
            assert changed - set(step.removed) <= {each.key for each in foreseen} | set(step.touched) - set(self.stored)
        assert all(self.run.table.get(each.key) is None or each.key in step.touched for each in preview.marked)
        self.keep(step)
        return step


@pytest.mark.parametrize("batch", range(2))
def test_every_run_ends_however_it_is_cleared_and_marked(batch):
    for seed in range(batch * 400, (batch + 1) * 400):
        driver = Meddler(seed)
        try:
            driver.drive()
            driver.apply(driver.request())
            driver.run = RunStateMachine(driver.topology, map(msgspec.structs.replace, driver.stored.values()))
            driver.drive()
            assert all(task.state.finished and task.reason for task in driver.stored.values())
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


STOPS = [
    events.FailRun(),
    events.Mark((), TaskState.SUCCESS, ends_run=True),
    events.Stop(reasons.Interrupted("SIGINT")),
    events.Tick(),
]


class Stopper(Meddler):
    """Stops the run part way, in any of the ways that there are. A Tick stands for its timeout."""

    def __init__(self, seed):
        super().__init__(seed, teardown=True)
        self.topology = Topology(msgspec.structs.replace(self.topology.graph, timeout=10_000))
        self.run = RunStateMachine(self.topology)
        self.patience = 0
        # The tasks that were skipped as the run stopped, and that have not changed since.
        self.undone = set()

    def keep(self, step):
        super().keep(step)
        self.undone -= {*step.removed, *(change.key for change in step.changes)}

    def stop(self):
        """Returns the tasks as they were just before, or None if the run has ended by itself."""
        self.apply(events.Begin())
        for _ in range(self.rng.randrange(16)):
            if choices := [each for each in self.possible_events() if not isinstance(each, events.Tick)]:
                self.apply(self.rng.choice(choices))
        if self.run.state.finished:
            return None
        before, self.how = dict(self.stored), self.rng.choice(STOPS)
        self.now += 10_000 * isinstance(self.how, events.Tick)
        self.keep(step := self.run.apply(self.how, self.now))
        skipped = (change for change in step.changes if change.state is TaskState.SKIPPED)
        self.undone = {
            change.key for change in skipped if self.topology.tasks[change.key.task_id].role is not Role.TEARDOWN
        }
        return before


def test_a_stopped_run_tears_down_what_it_has_set_up_and_nothing_else():
    seen = Counter()
    for seed in range(1500):
        driver = Stopper(seed)
        if not (before := driver.stop()):
            continue
        driver.drive()
        specs = driver.topology.tasks
        for key, was in before.items():
            if was.state.finished or not (now := driver.stored.get(key)):
                continue
            if specs[key.task_id].role is not Role.TEARDOWN:
                assert now.try_number == was.try_number, (seed, key, "ran after the stop")
                continue
            above = [each for each in before.values() if each.task_id in specs[key.task_id].upstream]
            setups = [each.state for each in above if specs[each.task_id].role is Role.SETUP]
            is_owed = not setups or TaskState.SUCCESS in setups
            if not isinstance(now.reason, reasons.SkippedBy):
                assert bool(now.try_number) == is_owed, (seed, key)
                assert not (is_owed and isinstance(now.reason, reasons.Halt | reasons.Marked)), (seed, key)
                seen[type(driver.how), is_owed, bool(setups)] += 1
        if not isinstance(driver.how, events.Mark):
            assert driver.run.state is RunState.FAILED, seed
    assert len(seen) == len(STOPS) * 3, seen


def test_a_stopped_run_never_turns_green_with_work_undone():
    green = 0
    for seed in range(1500):
        driver = Stopper(seed)
        if not driver.stop():
            continue
        if driver.rng.random() < 0.7:
            driver.drive()
        had_undone = bool(driver.undone)
        for _ in range(3):
            request = driver.rng.choice([events.QueueRun(), *(driver.request() for _ in range(5))])
            if isinstance(request, events.Mark):
                request = msgspec.structs.replace(request, frees_downstream=driver.rng.random() < 0.7)
            driver.keep(driver.run.apply(request, driver.now))
            driver.drive()
            if driver.run.state is RunState.SUCCESS:
                assert not driver.undone, seed
                green += had_undone
    assert green > 200


def test_a_run_moved_to_another_version_does_what_was_previewed_and_forgets_no_task():
    moved = 0
    for seed in range(600):
        driver = Stopper(seed)
        driver.apply(events.Begin())
        for version in (2, 3):
            for _ in range(driver.rng.randrange(25)):
                if choices := [each for each in driver.possible_events() if not isinstance(each, events.Tick)]:
                    driver.apply(driver.rng.choice(choices))
            other = Topology(random_graph(driver.rng, driver.rng.randint(1, 14), mapping=seed % 2, teardown=True))
            request = events.Clear((TaskKey("t0"),), resume=events.Resume(version))
            before = dict(driver.stored)
            preview = clear_and_mark.plan(other, before.values(), request)
            stale = driver.run.apply(msgspec.structs.replace(request, expects="another"), driver.now, other)
            assert stale == events.Step(is_refused=True), seed

            step = driver.run.apply(msgspec.structs.replace(request, expects=preview.digest), driver.now, other)

            assert step.version_id == version, seed
            driver.topology = other
            driver.keep(step)
            by_reason = [(reasons.Cleared, preview.reset), (reasons.Removed, preview.removed)]
            for kind, foreseen in by_reason:
                changed = {change.key for change in step.changes if change.key and isinstance(change.reason, kind)}
                assert changed == {each.key for each in foreseen}, seed
            had = {key.task_id for key, each in before.items() if each.state is not TaskState.REMOVED}
            assert set(other.tasks) - had <= {each.task_id for each in preview.added}, seed
            for each in preview.removed:
                assert driver.stored[each.key].try_number == each.try_number and each.key not in step.cleared, seed
            moved += bool(preview.removed and preview.added)
            driver.apply(events.Begin())
        driver.drive()
        assert all(task.state.finished for task in driver.stored.values()), seed
    assert moved > 20
