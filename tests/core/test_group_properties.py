"""Random DAGs with groups that are timed and retried, driven through the core with restarts, clearings and marks."""

from collections import Counter

import msgspec
import pytest
from core.test_run_properties import Driver, Meddler
from random_dags import random_graph

from turnout.analysis.wording import brief
from turnout.core import events, reasons
from turnout.core.graph import Role
from turnout.core.machine.run import RunStateMachine
from turnout.core.machine.task_table import TaskTable
from turnout.core.rules import TriggerRule
from turnout.core.states import UNMAPPED, TaskState
from turnout.core.topology import Topology


class WithGroups(Driver):
    def __init__(self, seed):
        super().__init__(seed)
        features = {"mapping": seed % 2, "teardown": seed % 3 == 0, "retries": True, "own_rules": True, "groups": True}
        graph = random_graph(self.rng, self.rng.randint(1, 12), **features)
        self.topology = Topology(msgspec.structs.replace(graph, fail_fast=self.rng.random() < 0.1))
        self.run = RunStateMachine(self.topology)
        self.seen = Counter()

    def possible_events(self):
        yield from (each for each in super().possible_events() if not isinstance(each, events.Tick))
        if self.run.next_due is not None:
            yield events.Tick()

    def apply(self, event):
        step = self.run.apply(event, self.now)
        self.keep(step)
        for change in step.changes:
            assert brief(change.reason)
            self.seen[type(change.reason)] += 1
        self.check_tallies()
        return step

    def check_tallies(self):
        """What was counted and uncounted on the way is what a new table counts."""
        fresh = TaskTable(self.topology)
        fresh.add(self.run.table)
        assert fresh.unfinished == self.run.table.unfinished
        for task_id, node in fresh.nodes.items():
            for instance in node.instances.values():
                ours, theirs = self.run.table.nodes[task_id].decisions(instance), node.decisions(instance)
                assert [each and (each[0], each[1].total) for each in ours] == [
                    each and (each[0], each[1].total) for each in theirs
                ]


class Watcher(WithGroups):
    """With no user about, it can tell what must not happen."""

    def __init__(self, seed):
        super().__init__(seed)
        self.retries = Counter()

    def apply(self, event):
        step = super().apply(event)
        retried = [change for change in step.changes if isinstance(change.reason, reasons.GroupRetried)]
        for change in retried:
            assert change.reason.try_number <= change.reason.tries
            self.check_unseen_outside(change.key, change.reason.group)
        if isinstance(event, events.Tick):
            self.check_nothing_overdue()
        return step

    def check_unseen_outside(self, key, group):
        specs = self.topology.tasks
        for child in set(self.topology.downstream[key.task_id]) - set(self.topology.members[group]):
            shares_index = specs[child].expansion == specs[key.task_id].expansion and key.map_index != UNMAPPED
            for each in self.run.table.nodes[child].instances.values():
                if specs[child].rule is not TriggerRule.ALWAYS and not (shares_index and each.key[1] != key[1]):
                    # An outer group's retry gives it a reason, and an earlier try of that group a try_number.
                    assert each.started_at is None and not isinstance(each.reason, reasons.Ruled), (key, each)
                    assert not (isinstance(each.reason, reasons.SkippedBy) and each.reason.decider == key)

    def check_nothing_overdue(self):
        for each in self.run.table:
            spec = self.topology.tasks[each.task_id]
            if each.state.finished or each.state is TaskState.PENDING or each.started_at is None:
                continue
            groups = () if spec.role is Role.TEARDOWN else self.topology.groups_of.get(each.task_id, ())
            for limit in filter(None, [spec.total_timeout, *(group.timeout for group in groups)]):
                assert self.now < each.started_at + limit


class MeddlerWithGroups(WithGroups):
    patience = 4
    request = Meddler.request

    def possible_events(self):
        yield from (ordinary := list(super().possible_events()))
        if ordinary and self.patience > 1:
            yield self.request()


@pytest.mark.parametrize("kind", [Watcher, MeddlerWithGroups])
def test_every_run_ends_and_nothing_outside_a_group_sees_its_earlier_tries(kind):
    seen = Counter()
    for seed in range(120):
        driver = kind(seed)
        try:
            driver.drive()
            if kind is MeddlerWithGroups:
                driver.apply(driver.request())
                driver.run = RunStateMachine(driver.topology, map(msgspec.structs.replace, driver.stored.values()))
                driver.drive()
            assert all(task.state.finished and task.reason for task in driver.stored.values())
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        seen += driver.seen
    assert seen[reasons.GroupRetried] > 120 and seen[reasons.TimedOut] > 50
