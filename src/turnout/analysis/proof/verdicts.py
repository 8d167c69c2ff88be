"""The engine's rule table, turned into formulas."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from turnout.analysis.proof.logic import FALSE, TRUE, Logic
from turnout.core.rules import RULES, Case, Condition, TriggerRule
from turnout.core.states import FINISHED, TaskState

# For each finished state, whether a task ends in it. A mapped task may end in several.
States = dict[TaskState, int]
ENDINGS = tuple(sorted(FINISHED))


class Ruling(NamedTuple):
    """The formulas for one trigger rule over some upstream tasks."""

    # For each case of the rule, whether it is the one that decides. Exactly one is.
    cases: list[tuple[Case, int]]
    # Whether the order of finishing could make another case decide, and whether it does.
    contested: int = FALSE
    race_outcome: int = FALSE

    def says(self, logic: Logic, verdict: TaskState) -> int:
        return logic.any(decides for case, decides in self.cases if case.then is verdict)


class Conditions(NamedTuple):
    """What a rule asks besides the upstream states, as it is once all those tasks have ended."""

    met: Mapping[Condition, int]
    # For a rule that counts: whether the skips alone put it out of reach, so that it need not see a failure.
    is_lost_to_skips: int = TRUE


def rule_over(
    logic: Logic, rule: TriggerRule, upstream: Sequence[States], *, may_race: bool, conditions: Conditions | None = None
) -> Ruling:
    conditions = conditions or Conditions({})
    present = {state: logic.any(each[state] for each in upstream) for state in ENDINGS}
    cases = RULES[rule].cases
    holds = [
        logic.both(
            logic.all(-present[state] for state in ENDINGS if case.every is not None and state not in case.every),
            TRUE if case.some is None else logic.any(present[state] for state in case.some),
            TRUE if case.given is None else conditions.met[case.given],
        )
        for case in cases
    ]
    decides, undecided, contested, race_outcome = [], TRUE, FALSE, FALSE
    for position, case in enumerate(cases):
        rivals = logic.any(holds[rival] for rival in _rivals(rule, position)) if may_race else FALSE
        contest = logic.both(undecided, holds[position], rivals, conditions.is_lost_to_skips)
        loses = FALSE if contest == FALSE else logic.both(contest, logic.free())
        contested, race_outcome = logic.either(contested, contest), logic.either(race_outcome, loses)
        # Once all tasks have finished, some case holds.
        wins = undecided if position == len(cases) - 1 else logic.both(undecided, holds[position], -loses)
        decides.append((case, wins))
        undecided = logic.both(undecided, -wins)
    return Ruling(decides, contested, race_outcome)


def decides_before(
    logic: Logic, ruling: Ruling, upstream: Sequence[tuple[States, int]], has_enough: int | None = None
) -> int:
    """Whether the ruling can be made by some moment, given which of the upstream tasks can have ended by then.

    `has_enough` is for a rule that counts: whether it can have its successes by then.
    """
    ways = []
    for case, decides in ruling.cases:
        if case.every is not None:
            in_time = logic.all(has_ended for _, has_ended in upstream)
        elif case.given is Condition.ENOUGH and has_enough is not None:
            in_time = has_enough
        elif case.some is not None:
            in_time = logic.any(
                logic.both(has_ended, logic.any(states[state] for state in case.some))
                for states, has_ended in upstream
                if has_ended != FALSE
            )
        else:
            in_time = TRUE
        ways.append(logic.both(decides, in_time))
    return logic.any(ways)


@cache
def _rivals(rule: TriggerRule, position: int) -> list[int]:
    """The later cases that need not wait for all tasks, and so may decide otherwise before this one holds."""
    cases = RULES[rule].cases
    mixes = [set(mix) for size in range(len(ENDINGS)) for mix in itertools.combinations(ENDINGS, size + 1)]
    conditions = [{each} for each in Condition]
    return [
        later
        for later in range(position + 1, len(cases))
        if cases[later].every is None
        and cases[later].then is not cases[position].then
        and any(cases[later].holds(mix, met) and cases[position].holds(mix, met) for mix in mixes for met in conditions)
    ]
