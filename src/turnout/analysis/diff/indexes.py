"""Runs in which the indexes of mapped tasks end differently. The prover follows only one index exactly."""

from collections.abc import Iterable, Iterator, Mapping

from turnout.analysis.scenario import Scenario, key_of
from turnout.analysis.subject import Subject
from turnout.core.facts import SelfSkip
from turnout.core.rules import RULES, TriggerRule


def common_items(old: Subject, new: Subject) -> dict[str, int]:
    """The lengths of maps follow from a DAG's rules, and must be the same in both versions."""
    if old.default_items == new.default_items:
        return {}
    sources = new.topology.in_order(old.topology.map_sources & new.topology.map_sources)
    count = max(old.default_items, new.default_items)
    return {each: count for each in sources if not (old.tasks[each].expansion or new.tasks[each].expansion)}


def mixes_above(old: Subject, new: Subject, task_id: str) -> Iterator[Scenario]:
    """Failures or skips among the indexes that the task sees, in the numbers at which either rule changes its mind."""
    versions = [each.tasks[task_id] for each in (old, new)]
    parents = new.topology.in_order({each for task in versions for each in task.upstream if each in new.tasks})
    items = common_items(old, new)
    before, after = (_instances(each, each.tasks[task_id].required, items) for each in (old, new))
    is_changed = (versions[0].rule, {*before}) != (versions[1].rule, {*after})
    if not is_changed or all(each.rule is TriggerRule.ALL_SUCCESS for each in versions):
        return
    if not any(key_of(each).task_id != each for each in (*before, *after)):
        return
    in_old = set(_instances(old, [each for each in parents if each in old.tasks], items))
    # The last ones come first, since they hold back none of the others.
    shared = [each for each in reversed(_instances(new, parents, items)) if each in in_old]
    skippable = [each for each in shared if _can_skip(old, each) and _can_skip(new, each)]
    too_many = (len(seen) - RULES[task.rule].least + 1 for task, seen in zip(versions, (before, after), strict=True))
    for count in sorted({1, len(shared), *too_many}):
        if 0 < count <= len(shared):
            yield Scenario(fail=tuple(shared[:count]))
        if count > 0 and skippable:
            yield Scenario(skip=tuple(skippable[:count]))


def _instances(subject: Subject, task_ids: Iterable[str], items: Mapping[str, int]) -> list[str]:
    names: list[str] = []
    for task_id in task_ids:
        if subject.tasks[task_id].expansion:
            length = subject.simulated_length(task_id, lambda source: items.get(source, subject.default_items))
            names += [f"{task_id}[{index}]" for index in range(min(length, subject.max_map_length))]
        else:
            names.append(task_id)
    return names


def _can_skip(subject: Subject, name: str) -> bool:
    return subject.about(key_of(name).task_id).self_skip is SelfSkip.SHOWN
