"""What a branch or a short circuit may choose, and which tasks that skips, as formulas."""

from collections import defaultdict
from typing import NamedTuple

from turnout.analysis.proof.logic import FALSE, Logic
from turnout.analysis.subject import Choice, Subject
from turnout.core import skips
from turnout.core.facts import ShortCircuit


class Decision(NamedTuple):
    # A literal for each choice, of which exactly one is true. With no choices, the decider cannot succeed.
    picks: dict[Choice, int]
    # For each task, whether the decider skips it on succeeding.
    skips: dict[str, int]
    # Whether a branch whose code cannot be read ignores `picks`, and returns an arbitrary set of tasks.
    returns_any: int = FALSE


def decision(logic: Logic, subject: Subject, decider: str) -> Decision:
    topology, decides, choices = subject.topology, subject.deciders[decider], subject.choices(decider)
    picks = dict(zip(choices, logic.one_of(len(choices)), strict=True))
    if isinstance(decides, ShortCircuit):
        cut = skips.cut_off(topology, decider, all_descendants=decides.all_descendants) if False in picks else ()
        return Decision(picks, dict.fromkeys(cut, picks.get(False, FALSE)))
    returns_any = FALSE if decides.is_complete else logic.free()
    chosen_when: dict[str, list[int]] = defaultdict(list)
    for choice, picked in picks.items():
        assert not isinstance(choice, bool)
        for task_id in topology.in_order(subject.targets(decider, choice).tasks):
            chosen_when[task_id].append(logic.both(picked, -returns_any))
    if not decides.is_complete:
        for child in topology.downstream[decider]:
            chosen_when[child].append(logic.both(returns_any, logic.free()))
    # A choice of several tasks spares whatever one of them would spare alone.
    spared_when: dict[str, list[int]] = {child: [] for child in skips.unchosen(topology, decider, ())}
    children = set(topology.downstream[decider])
    has_detours = any(not children.issuperset(chosen_when) or len(topology.upstream[each]) > 1 for each in children)
    for task_id, ways in chosen_when.items():
        spared = children.difference(skips.unchosen(topology, decider, [task_id])) if has_detours else {task_id}
        for child in spared & spared_when.keys():
            spared_when[child] += ways
    return Decision(picks, {child: -logic.any(ways) for child, ways in spared_when.items()}, returns_any)
