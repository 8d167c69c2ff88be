"""Each trigger rule, stated once, as data.

A rule looks at which states occur among the upstream tasks, and at a few conditions that the states do not show. Every
unfinished task counts as PENDING.
"""

import re
from collections.abc import Set
from enum import Enum, auto
from typing import Any, NamedTuple

from turnout.core.backports import StrEnum
from turnout.core.states import FAILURES, FINISHED, TaskState


class TriggerRule(StrEnum):
    """Besides its members, it has a value "at_least(n)" for each n, which is made when it is first asked for."""

    ALL_SUCCESS = "all_success"
    ALL_FAILED = "all_failed"
    ALL_DONE = "all_done"
    ALL_DONE_MIN_ONE_SUCCESS = "all_done_min_one_success"
    ALL_DONE_SETUP_SUCCESS = "all_done_setup_success"
    ALL_SKIPPED = "all_skipped"
    ONE_SUCCESS = "one_success"
    ONE_FAILED = "one_failed"
    ONE_DONE = "one_done"
    NONE_FAILED = "none_failed"
    NONE_FAILED_MIN_ONE_SUCCESS = "none_failed_min_one_success"
    NONE_SKIPPED = "none_skipped"
    ALWAYS = "always"
    # Airflow 2's older names for two of the above.
    NONE_FAILED_OR_SKIPPED = NONE_FAILED_MIN_ONE_SUCCESS
    DUMMY = ALWAYS
    # Airflow does not have this one.
    ALL_CHOSEN_SUCCESS = "all_chosen_success"

    @classmethod
    def _missing_(cls, value: object) -> Any:
        if not (isinstance(value, str) and (match := re.fullmatch(r"at_least\(([1-9][0-9]{0,8})\)", value))):
            return None
        rule = str.__new__(cls, value)
        rule._name_, rule._value_ = value.upper(), value
        RULES[rule] = _at_least(int(match[1]))
        return cls._value2member_map_.setdefault(value, rule)

    def __reduce_ex__(self, protocol: object) -> Any:
        # Python 3.11 pickles by name, which finds only members.
        return TriggerRule, (self.value,)


class Condition(Enum):
    """What a rule can ask about the upstream tasks, besides their states."""

    # Whether as many have succeeded as the rule needs, and whether that can no longer happen.
    ENOUGH = auto()
    OUT_OF_REACH = auto()
    # Whether each one that was skipped is on a path that was not chosen. See `reasons.is_own_skip`.
    NO_OWN_SKIP = auto()


class Verdict(NamedTuple):
    """A rule's decision. `state` is SCHEDULED if the task may run, and `because` has the states that decided it."""

    state: TaskState
    because: frozenset[TaskState]


class Case(NamedTuple):
    """One case of a rule. It holds when all upstream states are in `every`, one is in `some`, and `given` is met."""

    then: TaskState
    every: frozenset[TaskState] | None = None
    some: frozenset[TaskState] | None = None
    given: Condition | None = None

    def holds(self, present: Set[TaskState], met: Set[Condition] = frozenset()) -> bool:
        return (
            (self.every is None or self.every >= present)
            and (self.some is None or not self.some.isdisjoint(present))
            and (self.given is None or self.given in met)
        )

    @property
    def because(self) -> frozenset[TaskState]:
        """The upstream states that make it hold."""
        return self.some or self.every or frozenset()


class Rule(NamedTuple):
    """A trigger rule. The first case that holds decides, and the task waits while none does.

    `needs` completes "its rule needs ...", with the upstream tasks put in for {all}, {one} or {many}.
    """

    needs: str
    cases: tuple[Case, ...]
    # For a rule that counts, how many upstream tasks must succeed.
    least: int = 0

    def decide(self, present: Set[TaskState], met: Set[Condition] = frozenset()) -> Verdict | None:
        if not present:
            return Verdict(RUN, frozenset())
        for case in self.cases:
            if case.holds(present, met):
                return Verdict(case.then, case.because)
        return None

    def conditions(self, successes: int, unfinished: float, own_skips: int) -> set[Condition]:
        """Those that are met. `unfinished` is infinite while a mapped task has yet to expand."""
        truths = {
            Condition.ENOUGH: successes >= self.least,
            Condition.OUT_OF_REACH: successes + unfinished < self.least,
            Condition.NO_OWN_SKIP: not own_skips,
        }
        return {condition for condition, is_met in truths.items() if is_met}


RUN, SKIP, GIVE_UP = TaskState.SCHEDULED, TaskState.SKIPPED, TaskState.UPSTREAM_FAILED
SUCCEEDED, SKIPPED = frozenset({TaskState.SUCCESS}), frozenset({TaskState.SKIPPED})

_ALL_DONE = Rule("{all} to finish", (Case(RUN, every=FINISHED),))

RULES: dict[TriggerRule, Rule] = {
    TriggerRule.ALL_SUCCESS: Rule(
        "{all} to succeed",
        (Case(RUN, every=SUCCEEDED), Case(GIVE_UP, some=FAILURES), Case(SKIP, some=SKIPPED)),
    ),
    TriggerRule.ALL_FAILED: Rule(
        "{all} to fail",
        (Case(RUN, every=FAILURES), Case(SKIP, some=SUCCEEDED | SKIPPED)),
    ),
    TriggerRule.ALL_DONE: _ALL_DONE,
    TriggerRule.ALL_DONE_MIN_ONE_SUCCESS: Rule(
        "{all} to finish unskipped, with a success",
        (Case(RUN, every=FINISHED - SKIPPED, some=SUCCEEDED), Case(SKIP, some=SKIPPED), Case(GIVE_UP, every=FAILURES)),
    ),
    # The part about setups is a gate of its own; see gates.py.
    TriggerRule.ALL_DONE_SETUP_SUCCESS: _ALL_DONE,
    TriggerRule.ALL_SKIPPED: Rule(
        "{all} to be skipped",
        (Case(RUN, every=SKIPPED), Case(SKIP, some=FINISHED - SKIPPED)),
    ),
    TriggerRule.ONE_SUCCESS: Rule(
        "{one} to succeed",
        (Case(RUN, some=SUCCEEDED), Case(SKIP, every=SKIPPED), Case(GIVE_UP, every=FINISHED, some=FAILURES)),
    ),
    TriggerRule.ONE_FAILED: Rule(
        "{one} to fail",
        (Case(RUN, some=FAILURES), Case(SKIP, every=SUCCEEDED | SKIPPED)),
    ),
    TriggerRule.ONE_DONE: Rule(
        "{one} to succeed or fail",
        (Case(RUN, some=SUCCEEDED | {TaskState.FAILED}), Case(SKIP, every=SKIPPED | {TaskState.UPSTREAM_FAILED})),
    ),
    TriggerRule.NONE_FAILED: Rule(
        "{all} to succeed or be skipped",
        (Case(RUN, every=SUCCEEDED | SKIPPED), Case(GIVE_UP, some=FAILURES)),
    ),
    TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS: Rule(
        "{one} to succeed, and no failure",
        (Case(RUN, every=SUCCEEDED | SKIPPED, some=SUCCEEDED), Case(GIVE_UP, some=FAILURES), Case(SKIP, every=SKIPPED)),
    ),
    TriggerRule.NONE_SKIPPED: Rule(
        "{all} to finish unskipped",
        (Case(RUN, every=FINISHED - SKIPPED), Case(SKIP, some=SKIPPED)),
    ),
    TriggerRule.ALWAYS: Rule("nothing", (Case(RUN),)),
    TriggerRule.ALL_CHOSEN_SUCCESS: Rule(
        "every chosen path to succeed",
        (
            Case(RUN, every=SUCCEEDED | SKIPPED, some=SUCCEEDED, given=Condition.NO_OWN_SKIP),
            Case(GIVE_UP, some=FAILURES),
            Case(SKIP, every=SUCCEEDED | SKIPPED, some=SKIPPED),
        ),
    ),
}


def _at_least(count: int) -> Rule:
    cases = (
        Case(RUN, some=SUCCEEDED, given=Condition.ENOUGH),
        Case(GIVE_UP, some=FAILURES, given=Condition.OUT_OF_REACH),
        Case(SKIP, some=SUCCEEDED | SKIPPED, given=Condition.OUT_OF_REACH),
    )
    return Rule(f"{count:,} of {{many}} to succeed", cases, least=count)


def verdict(rule: TriggerRule, *upstream: TaskState) -> TaskState | None:
    """What the rule decides when these are the upstream states, or None if it still waits.

    A success stands for as many as the rule needs, and a skip is that of a path that was not chosen.
    """
    stated = RULES[rule]
    successes, unfinished = (stated.least * (each in upstream) for each in (TaskState.SUCCESS, TaskState.PENDING))
    decided = stated.decide(set(upstream), stated.conditions(successes, unfinished, own_skips=0))
    return decided.state if decided else None
