"""Each trigger rule, stated once, as data.

A rule looks only at which states occur among the upstream tasks, never at how often. Every unfinished task counts as
PENDING.
"""

from collections.abc import Set
from typing import NamedTuple

from turnout.core.backports import StrEnum
from turnout.core.states import FAILURES, FINISHED, TaskState


class TriggerRule(StrEnum):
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


class Verdict(NamedTuple):
    """A rule's decision. `state` is SCHEDULED if the task may run, and `because` has the states that decided it."""

    state: TaskState
    because: frozenset[TaskState]


class Case(NamedTuple):
    """One case of a rule. It holds when all upstream states are in `every`, and at least one is in `some`."""

    then: TaskState
    every: frozenset[TaskState] | None = None
    some: frozenset[TaskState] | None = None

    def holds(self, present: Set[TaskState]) -> bool:
        return (self.every is None or self.every >= present) and (
            self.some is None or not self.some.isdisjoint(present)
        )


class Rule(NamedTuple):
    """A trigger rule. The first case that holds decides, and the task waits while none does.

    `needs` completes "its rule needs ...", with the upstream tasks put in for {all} or {one}.
    """

    needs: str
    cases: tuple[Case, ...]

    def decide(self, present: Set[TaskState]) -> Verdict | None:
        if not present:
            return Verdict(RUN, frozenset())
        for case in self.cases:
            if case.holds(present):
                return Verdict(case.then, case.some or case.every or frozenset())
        return None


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
}


def verdict(rule: TriggerRule, *upstream: TaskState) -> TaskState | None:
    """What the rule decides when these are the upstream states, or None if it still waits."""
    decided = RULES[rule].decide(set(upstream))
    return decided.state if decided else None
