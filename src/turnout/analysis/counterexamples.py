"""From a run that the prover offers to a scenario that shows the same in a simulation, with nothing to spare."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from turnout.analysis.proof.logic import FALSE, Logic, Solution
from turnout.analysis.proof.prover import Prover
from turnout.analysis.scenario import Scenario, deciding, key_of
from turnout.analysis.subject import Choice, Subject
from turnout.core.errors import listing
from turnout.core.facts import SelfSkip
from turnout.core.states import TaskState

Shows = Callable[[Scenario], bool]

_MOST_HELD_BACK = 30


def smallest(logic: Logic, provers: Sequence[Prover], needed: Sequence[int]) -> Solution | None:
    """A run with the fewest failures, skips and guesses about unread code, and then with no race and usual choices."""
    costs = [each for prover in provers for each in departures(prover) if each != FALSE]
    usual = [
        *(prover.no_race for prover in provers),
        *(pick for each in provers for made in each.model.decisions.values() for pick in [*made.picks.values()][:1]),
    ]
    if not (run := logic.solve(needed, [-each for each in costs])):
        return None
    count = sum(run[each] for each in costs)
    while count and logic.possible([*needed, -logic.at_least(count, costs)]):
        count -= 1
    return logic.solve([*needed, -logic.at_least(count + 1, costs)], usual)


def departures(prover: Prover) -> Iterator[int]:
    yield from prover.failures.values()
    yield from (task.skips_itself for task in prover.tasks.values())
    yield from prover.model.assumptions
    yield from (each.returns_any for each in prover.model.decisions.values())


def scenario_in(prover: Prover, run: Solution) -> Scenario:
    """The prover's one exact index of a mapped task is the first, and the next ones stand for the others."""
    fail, skip = [], []
    for task_id, task in prover.tasks.items():
        others = [state for state, literal in task.shows.items() if run[literal] and not run[task.ends[state]]]
        own = f"{task_id}[0]" if others else task_id
        fail += [own] * (task_id in prover.failures and run[task.fails])
        skip += [own] * run[task.skips_itself]
        fail += [f"{task_id}[1]"] * (TaskState.FAILED in others)
        if TaskState.SKIPPED in others and prover.subject.about(task_id).self_skip is not SelfSkip.NO:
            skip.append(f"{task_id}[{1 + (TaskState.FAILED in others)}]")
    choose: dict[str, Choice] = {}
    for decider, made in prover.model.decisions.items():
        if run[made.returns_any]:
            children = prover.subject.topology.downstream[decider]
            choose[decider] = tuple(each for each in children if not run[made.skips.get(each, FALSE)])
        else:
            choose.update((decider, choice) for choice, picked in made.picks.items() if run[picked])
    items = {source: 0 for source, is_empty in prover.model.gives_nothing.items() if run[is_empty]}
    return Scenario(choose, tuple(fail), tuple(skip), items=items)


def variants(subject: Subject, scenario: Scenario, about: Collection[str]) -> Iterator[Scenario]:
    """The scenario, and then with what a formula does not settle: the lengths of maps, and the order of finishing."""
    topology = subject.topology
    sources = [each for each in topology.in_order(topology.map_sources) if not subject.tasks[each].expansion]
    lengths = [{}, *(dict.fromkeys(sources, count) for count in (1, subject.default_items + 1) if sources)]
    deciding = tuple(scenario.choose)
    above = topology.in_order(topology.ancestors(about).union(about)) if about else tuple(subject.tasks)
    orders = [(), scenario.fail, scenario.skip, deciding, (*scenario.skip, *deciding), (*scenario.fail, *scenario.skip)]
    orders += [(each,) for each in above[-_MOST_HELD_BACK:]]
    for task_id in above[-_MOST_HELD_BACK:]:
        first = topology.ancestors([task_id]) | {task_id}
        orders.append(tuple(each for each in subject.tasks if each not in first))
    for slow in dict.fromkeys(orders):
        for items in lengths:
            yield replace(scenario, slow=slow, items=items | dict(scenario.items))


def reduced(subjects: Sequence[Subject], scenario: Scenario, shows: Shows) -> Scenario:
    """Leaves out all that `shows` does not need. It names a usual choice too, if another would not do."""

    def is_shown_by_other_choices(deciders: Sequence[str]) -> bool:
        others = {
            decider: [each for each in _choices(subjects, decider) if each != scenario.choose[decider]]
            for decider in deciders
        }
        rounds = itertools.zip_longest(*others.values())
        changes = (
            {decider: each for decider, each in zip(others, row, strict=True) if each is not None} for row in rounds
        )
        return all(shows(replace(scenario, choose={**scenario.choose, **change})) for change in changes)

    for field in ("slow", "skip", "fail", "items", "choose"):
        # Halves are tried before single names, since each try is a simulation, and few names are needed.
        parts = [list(getattr(scenario, field))]
        while parts:
            if not (names := parts.pop()):
                continue
            smaller = _without(scenario, field, set(names))
            if shows(smaller) and (field != "choose" or is_shown_by_other_choices(names)):
                scenario = smaller
            elif half := len(names) // 2:
                parts += [names[half:], names[:half]]
    return scenario


def _choices(subjects: Sequence[Subject], decider: str) -> list[Choice]:
    """Those that all versions with the decider have."""
    first, *others = (each.choices(decider) for each in subjects if decider in each.deciders)
    return [choice for choice in first if all(choice in each for each in others)]


def _without(scenario: Scenario, field: str, names: set[str]) -> Scenario:
    given = getattr(scenario, field)
    kept = [each for each in given if each not in names]
    rest: Any = tuple(kept) if isinstance(given, tuple) else {each: given[each] for each in kept}
    return replace(scenario, **{field: rest})


def within(subject: Subject, scenario: Scenario) -> Scenario:
    """The part of a scenario for two versions of a DAG that this one has the tasks for."""

    def own(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(each for each in names if key_of(each).task_id in subject.tasks)

    choose = {
        decider: choice
        for decider, choice in scenario.choose.items()
        if decider in subject.deciders and isinstance(choice, tuple) == (decider in subject.branches)
    }
    items = {source: count for source, count in scenario.items.items() if source in subject.topology.map_sources}
    return replace(
        scenario, choose=choose, fail=own(scenario.fail), skip=own(scenario.skip), slow=own(scenario.slow), items=items
    )


def when(subject: Subject, scenario: Scenario) -> str:
    """Completes a sentence about what happens."""
    parts = [f"{decider} {deciding(subject, decider, choice)}" for decider, choice in scenario.choose.items()]
    parts += [f"{source} gives {count} item{'s' * (count != 1)}" for source, count in scenario.items.items()]
    for names, of_one, of_many in (
        (scenario.fail, "fails", "fail"),
        (scenario.skip, "skips itself", "skip themselves"),
        (scenario.slow, "is slow", "are slow"),
    ):
        parts += [f"{listing(names, most=6)} {of_many if len(names) > 1 else of_one}"] if names else []
    return f"when {listing(parts, most=len(parts))}" if parts else "when nothing fails"


def guesses(subject: Subject, scenario: Scenario) -> list[str]:
    """What the scenario takes to be possible only because code cannot be read."""
    skipping = dict.fromkeys(key_of(name).task_id for name in scenario.skip)
    return [
        *(f"whether {each} can skip itself" for each in skipping if subject.about(each).self_skip is SelfSkip.UNKNOWN),
        *(
            f"what {branch} returns"
            for branch in scenario.choose
            if branch in subject.branches and not subject.branches[branch].is_complete
        ),
    ]
