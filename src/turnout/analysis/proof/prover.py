"""Queries over all runs of a DAG: which tasks never run, and the simplest scenario in which something happens."""

import random
from collections.abc import Collection, Sequence
from functools import cached_property

from turnout.analysis.proof.logic import Logic, Solution
from turnout.analysis.proof.model import RunFormula
from turnout.analysis.scenario import Scenario
from turnout.analysis.subject import Subject
from turnout.core.states import TaskState


class Prover:
    def __init__(self, logic: Logic, subject: Subject) -> None:
        self.subject = subject
        self.logic = logic
        self.model = model = RunFormula(logic, subject)
        self.tasks = model.tasks
        # A branch with no valid result fails in every run, so its failure is not counted as one that may happen.
        always_failing = {task_id for task_id, each in model.decisions.items() if not each.picks}
        self.failures = {task_id: task.fails for task_id, task in self.tasks.items() if task_id not in always_failing}
        # Only what the code shows happens, and a branch that cannot be read takes one arm at a time.
        self.as_read = -logic.any([*model.assumptions, *(each.returns_any for each in model.decisions.values())])
        self.no_race = -logic.any(model.race_outcomes)
        self.no_failure = -logic.any(self.failures.values())
        self.no_self_skip = -logic.any(task.skips_itself for task in self.tasks.values())
        self.ordinary = logic.both(self.as_read, self.no_race, self.no_failure, self.no_self_skip)

    @cached_property
    def one_failure(self) -> int:
        return self.logic.both(-self.no_failure, self.logic.at_most_one(self.failures.values()))

    @cached_property
    def run_succeeds(self) -> int:
        return -self.logic.any(self.model.failure_in(self.tasks[leaf].shows) for leaf in self.subject.topology.leaves)

    def succeeds(self, task_id: str) -> int:
        return self.tasks[task_id].ends[TaskState.SUCCESS]

    def is_skipped(self, task_id: str) -> int:
        return self.tasks[task_id].ends[TaskState.SKIPPED]

    @cached_property
    def never_runs(self) -> tuple[str, ...]:
        """The tasks that run in no run at all, whatever the code that cannot be read does."""
        unseen = {task_id: task.runs for task_id, task in self.tasks.items()}

        def cross_off(run: Solution | None) -> bool:
            seen = [task_id for task_id, runs in unseen.items() if run and run[runs]]
            for task_id in seen:
                del unseen[task_id]
            return bool(seen)

        # A few runs with random choices show that most tasks can run. A query for each task would be slow.
        rng, picks = random.Random(0), [list(each.picks.values()) for each in self.model.decisions.values()]
        while cross_off(self.logic.solve([self.ordinary, *(rng.choice(each) for each in picks if each)])):
            pass
        never = []
        for task_id, task in self.tasks.items():
            if task_id in unseen and not cross_off(self.logic.solve([task.runs])):
                never.append(task_id)
                del unseen[task_id]
                self.logic.learn(-task.runs)
        return tuple(never)

    def scenario(
        self, needed: Sequence[int], about: Collection[str] = (), *, wanted: Sequence[int] = (), naming: str = ""
    ) -> Scenario | None:
        """Finds a scenario in which `needed` holds, and that departs from the defaults only where it must.

        It leaves out what cannot affect the tasks in `about`, and always states the choice of the decider `naming`.
        """
        if not self.logic.possible(needed):
            return None
        topology, decisions = self.subject.topology, self.model.decisions
        relevant = topology.in_order(topology.ancestors(about).union(about)) if about else tuple(self.tasks)
        plain = [-each for task in map(self.tasks.__getitem__, relevant) for each in (task.fails, task.skips_itself)]
        defaults = [pick for each in relevant if each in decisions for pick in [*decisions[each].picks.values()][:1]]
        run = self.logic.solve(needed, [*wanted, *plain, *defaults])
        assert run is not None
        return Scenario(
            choose={
                decider: choice
                for decider in relevant
                if decider in decisions and run[self.succeeds(decider)]
                for choice, picked in decisions[decider].picks.items()
                if run[picked] and (decider == naming or choice != self.subject.default_choice(decider))
            },
            fail=tuple(each for each in relevant if each in self.failures and run[self.failures[each]]),
            skip=tuple(each for each in relevant if run[self.tasks[each].skips_itself]),
        )
