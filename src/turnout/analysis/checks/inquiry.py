"""What the checks of one DAG share. Each asks the prover for a suspect run, and reports it only once simulated."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from turnout.analysis.proof.prover import Prover
from turnout.analysis.scenario import shown
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.core.facts import ShortCircuit
from turnout.core.rules import RULES, RUN, SKIP, TriggerRule
from turnout.core.states import TaskState

# For checks in which each suspect costs a simulation of the whole DAG.
_MOST_SUSPECTS = 20


class Inquiry:
    def __init__(self, subject: Subject, prover: Prover) -> None:
        self.subject = subject
        self.topology = subject.topology
        self.prover = prover
        self.logic = prover.logic
        # The tasks whose not running a finding has accounted for.
        self.explained: set[str] = set()
        self.cut_short: list[str] = []

    @cached_property
    def never_runs(self) -> frozenset[str]:
        return frozenset(self.prover.never_runs)

    def simulate(
        self, needed: Sequence[int], about: Collection[str], *, wanted: Sequence[int] = (), naming: str = ""
    ) -> Simulation | None:
        """The plainest run in which `needed` holds, as far as it bears on the tasks that it is `about`.

        `naming` is a decider that is to be blamed, and so must get to decide.
        """
        if not (scenario := self.prover.scenario(needed, about, wanted=wanted, naming=naming)):
            return None
        run = Simulation(self.subject, scenario, about)
        return run if not naming or any(key.task_id == naming for key in run.decisions) else None

    def suspects(self, open_cases: dict[str, int], needed: Sequence[int], code: str) -> Iterator[tuple[str, int]]:
        """The cases that can hold, for one question if there is none. The caller may remove cases as it goes."""
        for _ in range(_MOST_SUSPECTS):
            if not (run := self.logic.solve([*needed, self.logic.any(open_cases.values())])):
                return
            task_id = next(task_id for task_id, holds in open_cases.items() if run[holds])
            yield task_id, open_cases.pop(task_id)
        if self.logic.possible([*needed, self.logic.any(open_cases.values())]):
            self.cut_short.append(f"the search for {code} stopped after {_MOST_SUSPECTS} suspects")

    def take_along(self, causes: Iterable[str]) -> tuple[str, ...]:
        """The tasks that a skip of `causes` stops too. All of them count as explained from here on."""
        causes, position = set(causes), self.topology.position
        stopped, queued = set(causes), set(causes)
        queue = sorted((position[each], each) for each in causes)
        while queue:
            task_id = heapq.heappop(queue)[1]
            if task_id in causes or (task_id not in self.explained and self._is_stopped(task_id, stopped)):
                stopped.add(task_id)
                for child in set(self.topology.downstream[task_id]) - queued:
                    queued.add(child)
                    heapq.heappush(queue, (position[child], child))
        self.explained |= stopped
        return self.topology.in_order(stopped - causes)

    def _is_stopped(self, task_id: str, stopped: set[str]) -> bool:
        spec = self.subject.tasks[task_id]
        if task_id in self.never_runs and self.never_runs.intersection(
            each for each in spec.upstream if each in stopped
        ):
            return True
        states = [TaskState.SKIPPED if each in stopped else TaskState.SUCCESS for each in spec.upstream]
        return verdict(spec.rule, *states) is SKIP and verdict(spec.rule, TaskState.SUCCESS) is RUN

    def decided(self, simulation: Simulation, decider: str) -> str:
        """Completes "when ..."."""
        choice = simulation.scenario.choose.get(decider, self.subject.default_choice(decider))
        kind = "short circuit" if isinstance(self.subject.deciders[decider], ShortCircuit) else "branch"
        return f"the {kind} {decider} returns {shown(choice)}"

    def assumption(self, decider: str) -> str:
        """A sentence to append to a finding that rests on one."""
        if decider not in self.subject.branches or self.subject.branches[decider].is_complete:
            return ""
        return f" What {decider} returns cannot be read from its code, so this assumes one arm at a time."


def verdict(rule: TriggerRule, *states: TaskState) -> TaskState | None:
    decided = RULES[rule].decide(set(states))
    return decided.state if decided else None
