"""Which tasks and runs end differently, given the same choices and failures.

One solver holds both versions. It offers a run in which they differ, and that is reported once both are simulated.
"""

import itertools
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from turnout.analysis import counterexamples
from turnout.analysis.diff import indexes
from turnout.analysis.diff.change import Change, Difference, Kind
from turnout.analysis.diff.choices import Counterparts
from turnout.analysis.proof.logic import FALSE, Logic
from turnout.analysis.proof.prover import Prover
from turnout.analysis.scenario import Scenario
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.core.errors import listing
from turnout.core.rules import TriggerRule
from turnout.core.states import RunState, TaskState

# With no task, it is about the run.
_Case = tuple[Kind, str | None]

# Each costs some simulations of the whole DAG.
_MOST_SUSPECTS = 40
_MOST_REDUCED = 16
_OF_RUNS = {RunState.SUCCESS: Kind.NOW_SUCCEEDS, RunState.FAILED: Kind.NOW_FAILS}


def compare(old: Subject, new: Subject, changed: set[str]) -> Difference:
    comparison = _Comparison(old, new)
    with closing(Logic()) as logic:
        formulas = _Formulas(Prover(logic, old), Prover(logic, new))
        suspects = formulas.suspects()
        for case, suspect in itertools.islice(suspects, _MOST_SUSPECTS):
            tried = counterexamples.variants(new, suspect, [case[1]] if case[1] else ())
            if scenario := next(filter(partial(comparison.shows, case), tried), None):
                comparison.add(case, scenario)
        limits = [f"changes beyond the first {_MOST_SUSPECTS}"] if next(suspects, None) else []
        for scenario in formulas.beyond_the_prover(changed):
            for case in comparison.first_differences(scenario):
                comparison.add(case, scenario)
    return Difference(tuple(comparison.changes()), tuple(limits))


class _Formulas:
    def __init__(self, old: Prover, new: Prover) -> None:
        self._old, self._new, self._logic = old, new, new.logic
        self._shared = [task_id for task_id in new.tasks if task_id in old.tasks]
        # A task that only one version has is reported by itself, and succeeds here.
        apart = [task for one, other in ((old, new), (new, old)) for task in self._only_in(one, other)]
        # Which of two tasks ends first is no change.
        for literal in (old.as_read, new.as_read, old.no_race, new.no_race, *apart):
            self._logic.learn(literal)
        self._is_same: dict[str, int] = {}
        for task_id in self._shared:
            self._logic.learn(self._does_the_same(task_id))
            self._compare(task_id)

    def suspects(self) -> Iterator[tuple[_Case, Scenario]]:
        for case, holds in self._cases().items():
            if self._logic.possible([holds]) and (scenario := self._smallest([holds])):
                yield case, scenario

    def beyond_the_prover(self, changed: set[str]) -> Iterator[Scenario]:
        """Runs with indexes that end differently, with an empty map, and with a failure that fail_fast acts on."""
        old, new = self._old.subject, self._new.subject
        sources, halts = new.topology.map_sources & old.topology.map_sources, old.graph.fail_fast != new.graph.fail_fast
        above = changed.union(*(each.topology.ancestors(changed & each.tasks.keys()) for each in (old, new)))
        relevant = [each for each in self._shared if each in above]
        for task_id in relevant:
            is_mapped = bool(new.tasks[task_id].expansion and old.tasks[task_id].expansion)
            if not (is_mapped or halts or task_id in sources):
                continue
            if reached := self._smallest([self._old.succeeds(task_id), self._new.succeeds(task_id)]):
                if is_mapped or halts:
                    yield replace(reached, fail=(*reached.fail, f"{task_id}[0]" if is_mapped else task_id))
                if task_id in sources:
                    yield replace(reached, items={task_id: 0})
        for task_id in relevant:
            if mixes := list(indexes.mixes_above(old, new, task_id)):
                mapped = [
                    each for each in new.tasks[task_id].upstream if each in old.tasks and new.tasks[each].expansion
                ]
                runs = [prover.succeeds(each) for prover in (self._old, self._new) for each in mapped]
                reached = self._smallest(runs) or Scenario()
                for mix in mixes:
                    yield replace(reached, fail=(*reached.fail, *mix.fail), skip=(*reached.skip, *mix.skip))

    def _smallest(self, needed: list[int]) -> Scenario | None:
        if not (run := counterexamples.smallest(self._logic, [self._old, self._new], needed)):
            return None
        old, new = (counterexamples.scenario_in(each, run) for each in (self._old, self._new))
        fail, skip = (tuple(dict.fromkeys(each)) for each in ([*new.fail, *old.fail], [*new.skip, *old.skip]))
        return Scenario({**old.choose, **new.choose}, fail, skip)

    def _only_in(self, one: Prover, other: Prover) -> Iterator[int]:
        for task_id in (each for each in one.tasks if each not in other.tasks):
            yield from (-one.failures.get(task_id, FALSE), -one.tasks[task_id].skips_itself)

    def _does_the_same(self, task_id: str) -> int:
        """What one version can do and the other cannot is reported by itself, and is left out here."""
        logic, old, new = self._logic, self._old.tasks[task_id], self._new.tasks[task_id]
        same = [self._equal(old.skips_itself, new.skips_itself)]
        same.append(self._equal(self._old.failures.get(task_id, FALSE), self._new.failures.get(task_id, FALSE)))
        acts_alike = logic.either(-old.runs, -new.runs, logic.all(same))
        before, after = (each.model.decisions.get(task_id) for each in (self._old, self._new))
        if not (before and after and before.picks and after.picks):
            return acts_alike
        shared = []
        for (one, own), (other, theirs) in itertools.permutations([(self._old, before), (self._new, after)]):
            counterparts = Counterparts(other.subject, task_id, theirs.picks)
            matches = ((picked, counterparts.of(one.subject, choice)) for choice, picked in own.picks.items())
            shared += [logic.both(picked, theirs.picks[each]) for picked, each in matches if each is not None]
        return logic.both(acts_alike, logic.any(shared) if shared else -self._new.succeeds(task_id))

    def _compare(self, task_id: str) -> None:
        """An unchanged task ends alike if those above it do. The solver would take minutes to find that out for all."""
        logic, old, new = self._logic, self._old.tasks[task_id], self._new.tasks[task_id]
        pairs = [(old.runs, new.runs), *((old.ends[state], new.ends[state]) for state in new.ends)]
        self._is_same[task_id] = logic.all(self._equal(*each) for each in pairs)
        gates = self._new.subject.gates[task_id]
        if (
            gates == self._old.subject.gates[task_id]
            and old.told_by.keys() == new.told_by.keys()
            and all(self._is_plain(each, task_id) for each in (self._old, self._new))
        ):
            above = [self._is_same[each] for gate in gates for each in gate.tasks]
            above += [self._equal(told, new.told_by[decider]) for decider, told in old.told_by.items()]
            logic.learn(logic.either(-logic.all(above), self._is_same[task_id]))

    def _is_plain(self, prover: Prover, task_id: str) -> bool:
        """Whether its end follows from the states above it, and from what it does."""
        tasks = prover.subject.tasks
        is_mapped = any(tasks[each].expansion for each in (task_id, *tasks[task_id].upstream))
        return (
            task_id in prover.failures and not is_mapped and tasks[task_id].rule is not TriggerRule.ALL_CHOSEN_SUCCESS
        )

    def _equal(self, one: int, other: int) -> int:
        return self._logic.either(self._logic.both(one, other), self._logic.both(-one, -other))

    def _cases(self) -> dict[_Case, int]:
        """Each way for a task to differ where nothing above it does, and for the run."""
        logic, cases, unchanged = self._logic, dict[_Case, int](), dict[str, int]()
        for task_id, new in self._new.tasks.items():
            unchanged[task_id] = is_first = logic.all(
                unchanged[each] for each in self._new.subject.tasks[task_id].upstream
            )
            if old := self._old.tasks.get(task_id):
                runs_alike = self._equal(old.runs, new.runs)
                cases[Kind.NOW_RUNS, task_id] = logic.both(is_first, new.runs, -old.runs)
                cases[Kind.NO_LONGER_RUNS, task_id] = logic.both(is_first, old.runs, -new.runs)
                cases[Kind.TASK_STATE, task_id] = logic.both(is_first, runs_alike, -self._is_same[task_id])
                unchanged[task_id] = logic.both(is_first, self._is_same[task_id])
        # That a task can fail only in the version in which it runs goes without saying.
        fail_alike = logic.all(
            self._equal(self._old.tasks[each].fails, self._new.tasks[each].fails) for each in self._shared
        )
        cases[Kind.NOW_SUCCEEDS, None] = logic.both(fail_alike, self._new.run_succeeds, -self._old.run_succeeds)
        cases[Kind.NOW_FAILS, None] = logic.both(fail_alike, self._old.run_succeeds, -self._new.run_succeeds)
        return {case: holds for case, holds in cases.items() if holds != FALSE}


class _Comparison:
    def __init__(self, old: Subject, new: Subject) -> None:
        self._old, self._new = old, new
        self._shared = [task_id for task_id in new.tasks if task_id in old.tasks]
        self._found: dict[_Case, Scenario] = {}
        self._items = indexes.common_items(old, new)
        self._in_old = {
            each: Counterparts(old, each, old.choices(each)) for each in old.branches if each in new.branches
        }

    def shows(self, case: _Case, scenario: Scenario) -> bool:
        kind, task_id = case
        runs = self._play(scenario, [task_id] if task_id else [])
        return _kind_of(*runs, task_id) is kind

    def first_differences(self, scenario: Scenario) -> list[_Case]:
        runs = self._play(scenario)
        kinds = {task_id: kind for task_id in self._shared if (kind := _kind_of(*runs, task_id))}
        below = self._new.topology.descendants(kinds)
        first: list[_Case] = [(kind, task_id) for task_id, kind in kinds.items() if task_id not in below]
        return first + ([(of_run, None)] if (of_run := _kind_of(*runs, None)) else [])

    def add(self, case: _Case, scenario: Scenario) -> None:
        if len(scenario.fail) + len(scenario.skip) > _MOST_REDUCED:
            self._found.setdefault(case, scenario)
        elif case not in self._found:
            self._found[case] = counterexamples.reduced([self._old, self._new], scenario, partial(self.shows, case))

    def changes(self) -> Iterator[Change]:
        """Leaves out what another change has said already."""
        said: set[_Case] = set()
        for task_id in self._shared:
            kinds = [kind for kind in (Kind.NOW_RUNS, Kind.NO_LONGER_RUNS) if (kind, task_id) in self._found]
            for kind in kinds or [Kind.TASK_STATE] * ((Kind.TASK_STATE, task_id) in self._found):
                before, after = self._play(self._found[kind, task_id])
                said.update([(of_run, None)] if (of_run := _kind_of(before, after, None)) else [])
                yield self._of_task(kind, task_id, before, after)
        for kind in _OF_RUNS.values():
            if (scenario := self._found.get((kind, None))) and (kind, None) not in said:
                after = self._play(scenario)[1]
                message = f"The run now {_ending(after)} {counterexamples.when(self._new, scenario)}."
                yield Change(kind, None, message, self._new.graph.defined_at, after.scenario)

    def _of_task(self, kind: Kind, task_id: str, before: Simulation, after: Simulation) -> Change:
        when = counterexamples.when(self._new, self._found[kind, task_id])
        old_state, new_state = _states(before, task_id), _states(after, task_id)
        message = {
            Kind.NOW_RUNS: f"{task_id} can now run {when}. It was {old_state}.",
            Kind.NO_LONGER_RUNS: f"{task_id} no longer runs {when}. It is {new_state}.",
        }.get(kind, f"{task_id} now ends as {new_state} {when}. It ended as {old_state}.")
        message += f" The run now {_ending(after)}." * (before.state is not after.state)
        below = self._new.topology.descendants([task_id])
        along = tuple(each for each in self._shared if each in below and _kind_of(before, after, each))
        return Change(kind, task_id, message, self._new.tasks[task_id].defined_at, after.scenario, along)

    def _play(self, scenario: Scenario, only: list[str] | None = None) -> tuple[Simulation, Simulation]:
        after = replace(scenario, items=self._items | dict(scenario.items))
        matches = {
            branch: match
            for branch, choice in scenario.choose.items()
            if branch in self._in_old and (match := self._in_old[branch].of(self._new, choice)) is not None
        }
        before = replace(after, choose={**after.choose, **matches})
        old, new = (
            Simulation(subject, counterexamples.within(subject, own), only or ())
            for subject, own in ((self._old, before), (self._new, after))
        )
        return old, new


def _kind_of(old: Simulation, new: Simulation, task_id: str | None) -> Kind | None:
    if task_id is None:
        return None if old.state is new.state else _OF_RUNS[new.state]
    if old.ran(task_id) != new.ran(task_id):
        return Kind.NOW_RUNS if new.ran(task_id) else Kind.NO_LONGER_RUNS
    return Kind.TASK_STATE if old.states(task_id) != new.states(task_id) else None


def _states(run: Simulation, task_id: str) -> str:
    return listing([state.value for state in TaskState if state in run.states(task_id)])


def _ending(run: Simulation) -> str:
    return "succeeds" if run.state is RunState.SUCCESS else "fails"
