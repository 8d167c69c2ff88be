"""Running counts of upstream states, so that an event costs in proportion to the edges that it touches."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set

from turnout.core.events import TaskInstanceRecord
from turnout.core.gates import Gate
from turnout.core.reasons import Ruled, UpstreamStates, is_own_skip
from turnout.core.rules import RULES, SKIP, SKIPPED, Condition, TriggerRule
from turnout.core.states import FINISHED, UNMAPPED, TaskKey, TaskState

NAMED_WITNESSES = 8
_NO_CONDITIONS = frozenset[Condition]()


class Tally:
    """How many tasks are in each finished state, with all others counted as PENDING.

    One that `is_reversible` keeps the keys of all, so that it still has some to name after others are withdrawn.
    """

    __slots__ = ("counts", "first", "is_reversible", "own_skips")

    def __init__(self, is_reversible: bool = False) -> None:
        self.is_reversible = is_reversible
        self.counts: dict[TaskState, int] = {}
        self.first: dict[TaskState, list[TaskKey]] = {}
        # Those of the skipped tasks whose path skipped itself.
        self.own_skips: Tally | None = None

    def add(self, key: TaskKey, instance: TaskInstanceRecord) -> bool:
        """Returns whether the set of states has changed, which is all that most rules can see."""
        if instance.state is SKIP and is_own_skip(instance.reason):
            self.own_skips = self.own_skips or Tally(self.is_reversible)
            self.own_skips._count(key, SKIP)
        return self._count(key, instance.state)

    def _count(self, key: TaskKey, state: TaskState) -> bool:
        if state not in FINISHED:
            state = TaskState.PENDING
        elif len(named := self.first.setdefault(state, [])) < NAMED_WITNESSES or self.is_reversible:
            named.append(key)
        self.counts[state] = self.counts.get(state, 0) + 1
        return self.counts[state] == 1

    def withdraw(self, key: TaskKey, instance: TaskInstanceRecord) -> None:
        """Undoes `add` for a task that has ended."""
        state = instance.state
        if state is SKIP and self.own_skips and is_own_skip(instance.reason):
            self.own_skips.withdraw(key, instance)
            self.own_skips = self.own_skips if self.own_skips.counts else None
        self.first[state].remove(key)
        self.counts[state] -= 1
        if not self.counts[state]:
            del self.counts[state], self.first[state]

    def drop_pending(self) -> bool:
        self.counts[TaskState.PENDING] -= 1
        if self.counts[TaskState.PENDING]:
            return False
        del self.counts[TaskState.PENDING]
        return True


def _reversible() -> Tally:
    return Tally(is_reversible=True)


def witnesses(tallies: Iterable[Tally], states: Set[TaskState]) -> tuple[UpstreamStates, ...]:
    """The tasks that ended in one of `states`, for a reason to name."""
    counts: dict[TaskState, int] = defaultdict(int)
    named: dict[TaskState, list[TaskKey]] = defaultdict(list)
    for tally in tallies:
        for state in tally.first.keys() & states:
            counts[state] += tally.counts[state]
            named[state] += tally.first[state][:NAMED_WITNESSES]
    return tuple(UpstreamStates(state, counts[state], tuple(sorted(named[state]))) for state in sorted(counts))


class GateTally:
    """The upstream tallies of one gate of one task, for all of its indexes.

    Within a mapped group an index sees only the same index upstream. Everything else is counted once for all indexes,
    so n instances above m cost n + m, not n * m.
    """

    __slots__ = ("by_index", "gate", "rule", "shared", "unexpanded")

    def __init__(self, gate: Gate, is_reversible: bool = False) -> None:
        self.gate = gate
        self.rule = RULES[gate.rule]
        self.shared = Tally(is_reversible)
        self.by_index: dict[int, Tally] = defaultdict(_reversible if is_reversible else Tally)
        # For a rule that counts: the mapped tasks that may yet expand, and so give any number of successes.
        self.unexpanded: Set[str] = frozenset()

    def tally(self, index: int) -> Tally:
        return self.shared if index == UNMAPPED else self.by_index[index]

    def recount(self, instance: TaskInstanceRecord, index: int, *, is_placeholder: bool, is_gone: bool) -> bool:
        """For a rule that counts, once `instance` is in the tally. Returns whether a verdict may have changed."""
        if is_placeholder:
            is_open = not (is_gone or instance.state.finished)
            self.unexpanded = self.unexpanded | {instance.task_id} if is_open else self.unexpanded - {instance.task_id}
        if is_placeholder or index != UNMAPPED or not instance.state.finished:
            return True
        count = _count([self.shared], TaskState.SUCCESS)
        if instance.state is not TaskState.SUCCESS:
            count += _count([self.shared], TaskState.PENDING) + 1
        # An index adds at most one success for each task of the gate.
        return 0 <= self.rule.least - count <= len(self.gate.tasks)

    def decide(self, index: int) -> tuple[TaskState, Ruled] | None:
        tallies = [self.shared, self.by_index[index]] if index in self.by_index else [self.shared]
        is_by_choice = self.gate.rule is TriggerRule.ALL_CHOSEN_SUCCESS
        met = self._conditions(tallies) if self.rule.least or is_by_choice else _NO_CONDITIONS
        verdict = self.rule.decide({state for tally in tallies for state in tally.counts}, met)
        if verdict is None:
            return None
        total = sum(count for tally in tallies for count in tally.counts.values())
        follows_own_skip = False
        if verdict.state is SKIP and verdict.because >= SKIPPED:
            own = [tally.own_skips for tally in tallies if tally.own_skips]
            # With no skip above it, a rule that counts has had too few indexes, on a path that was chosen.
            follows_own_skip = bool(own or (self.rule.least and not _count(tallies, SKIP)))
            tallies = own if own and is_by_choice else tallies
        named = witnesses(tallies, verdict.because)
        return verdict.state, Ruled(self.gate.rule, total, named, self.gate.purpose, follows_own_skip)

    def _conditions(self, tallies: Sequence[Tally]) -> Set[Condition]:
        unfinished = math.inf if self.unexpanded else _count(tallies, TaskState.PENDING)
        own_skips = _count((tally.own_skips for tally in tallies if tally.own_skips), SKIP)
        return self.rule.conditions(_count(tallies, TaskState.SUCCESS), unfinished, own_skips)


def _count(tallies: Iterable[Tally], state: TaskState) -> int:
    return sum(tally.counts.get(state, 0) for tally in tallies)
