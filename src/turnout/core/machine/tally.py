"""Running counts of upstream states, so that an event costs in proportion to the edges that it touches."""

from collections import defaultdict
from collections.abc import Iterable, Set

from turnout.core.gates import Gate
from turnout.core.reasons import Ruled, UpstreamStates
from turnout.core.rules import RULES
from turnout.core.states import FINISHED, UNMAPPED, TaskKey, TaskState

NAMED_WITNESSES = 8


class Tally:
    """How many tasks are in each finished state, with all others counted as PENDING."""

    __slots__ = ("counts", "first")

    def __init__(self) -> None:
        self.counts: dict[TaskState, int] = {}
        self.first: dict[TaskState, list[TaskKey]] = {}

    def add(self, key: TaskKey, state: TaskState) -> bool:
        """Returns whether the set of states has changed, which is all that a rule can see."""
        if state not in FINISHED:
            state = TaskState.PENDING
        elif len(named := self.first.setdefault(state, [])) < NAMED_WITNESSES:
            named.append(key)
        self.counts[state] = self.counts.get(state, 0) + 1
        return self.counts[state] == 1

    def drop_pending(self) -> bool:
        self.counts[TaskState.PENDING] -= 1
        if self.counts[TaskState.PENDING]:
            return False
        del self.counts[TaskState.PENDING]
        return True


def witnesses(tallies: Iterable[Tally], states: Set[TaskState]) -> tuple[UpstreamStates, ...]:
    """The tasks that ended in one of `states`, for a reason to name."""
    counts: dict[TaskState, int] = defaultdict(int)
    named: dict[TaskState, list[TaskKey]] = defaultdict(list)
    for tally in tallies:
        for state in tally.first.keys() & states:
            counts[state] += tally.counts[state]
            named[state] += tally.first[state]
    return tuple(UpstreamStates(state, counts[state], tuple(sorted(named[state]))) for state in sorted(counts))


class GateTally:
    """The upstream tallies of one gate of one task, for all of its indexes.

    Within a mapped group an index sees only the same index upstream. Everything else is counted once for all indexes,
    so n instances above m cost n + m, not n * m.
    """

    __slots__ = ("by_index", "gate", "shared")

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self.shared = Tally()
        self.by_index: dict[int, Tally] = defaultdict(Tally)

    def tally(self, index: int) -> Tally:
        return self.shared if index == UNMAPPED else self.by_index[index]

    def decide(self, index: int) -> tuple[TaskState, Ruled] | None:
        tallies = [self.shared, self.by_index[index]] if index in self.by_index else [self.shared]
        verdict = RULES[self.gate.rule].decide({state for tally in tallies for state in tally.counts})
        if verdict is None:
            return None
        total = sum(count for tally in tallies for count in tally.counts.values())
        return verdict.state, Ruled(self.gate.rule, total, witnesses(tallies, verdict.because), self.gate.purpose)
