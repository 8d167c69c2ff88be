"""What the checks of one DAG share. Each gets a suspect run from the prover, and simulates it before reporting it."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from turnout.analysis.proof.prover import Prover
from turnout.analysis.scenario import deciding
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.core.facts import ShortCircuit
from turnout.core.rules import RUN, SKIP, verdict
from turnout.core.states import TaskState

# For checks in which each suspect costs a simulation of the whole DAG.
_MOST_SUSPECTS = 20


class CheckContext:
    def __init__(self, subject: Subject, prover: Prover) -> None:
        self.subject = subject
        self.topology = subject.topology
        self.prover = prover
        self.logic = prover.logic
        self.never_runs = frozenset(prover.never_runs)
        # The tasks for which a finding already explains why they do not run.
        self.explained: set[str] = set()
        self.cut_short: list[str] = []

    @cached_property
    def only_work_fails(self) -> int:
        """An empty task has no process that could fail. But in a sketch of a DAG, empty tasks stand for the work."""
        tasks, deciders = self.subject.graph.tasks, self.subject.deciders
        is_sketch = all(task.noop or task.task_id in deciders for task in tasks)
        return self.logic.all(-self.prover.tasks[task.task_id].fails for task in tasks if task.noop and not is_sketch)

    def simulate(
        self, needed: Sequence[int], about: Collection[str], *, wanted: Sequence[int] = (), naming: str = ""
    ) -> Simulation | None:
        """Simulates the simplest run in which `needed` holds, as far as it affects the tasks in `about`.

        `naming` is a decider that the finding will name as the cause, so it must run.
        """
        if not (scenario := self.prover.scenario(needed, about, wanted=wanted, naming=naming)):
            return None
        run = Simulation(self.subject, scenario, about)
        return run if not naming or any(key.task_id == naming for key in run.decisions) else None

    def suspects(self, open_cases: dict[str, int], needed: Sequence[int], code: str) -> Iterator[tuple[str, int]]:
        """Yields the cases that can hold. It takes one query if none can. The caller may remove cases meanwhile."""
        for _ in range(_MOST_SUSPECTS):
            if not (run := self.logic.solve([*needed, self.logic.any(open_cases.values())])):
                return
            task_id = next(task_id for task_id, holds in open_cases.items() if run[holds])
            yield task_id, open_cases.pop(task_id)
        if self.logic.possible([*needed, self.logic.any(open_cases.values())]):
            self.cut_short.append(f"the search for {code} stopped after {_MOST_SUSPECTS} suspects")

    def also_stopped(self, causes: Iterable[str]) -> tuple[str, ...]:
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
        if task_id in self.never_runs and any(each in stopped and each in self.never_runs for each in spec.required):
            return True
        states = [TaskState.SKIPPED if each in stopped else TaskState.SUCCESS for each in spec.required]
        return verdict(spec.rule, *states) is SKIP and verdict(spec.rule, TaskState.SUCCESS) is RUN

    def decided(self, simulation: Simulation, decider: str) -> str:
        """Completes "when ..."."""
        choice = simulation.scenario.choose.get(decider, self.subject.default_choice(decider))
        kind = "short circuit" if isinstance(self.subject.deciders[decider], ShortCircuit) else "branch"
        kind = "approval" if decider in self.subject.approvals else kind
        return f"the {kind} {decider} {deciding(self.subject, decider, choice)}"

    def assumption(self, decider: str) -> str:
        """The sentence to append to a finding about a branch whose code cannot be read."""
        if decider not in self.subject.branches or self.subject.branches[decider].is_complete:
            return ""
        return f" What {decider} returns cannot be read from its code, so this assumes one arm at a time."
