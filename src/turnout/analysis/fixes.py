"""Suggested changes to a DAG. Each has a text and the changed DAG, so that it can be simulated before it is offered."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace as with_fields
from typing import NamedTuple

from msgspec.structs import replace

from turnout.analysis.scenario import Scenario
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.analysis.wording import place
from turnout.core.errors import listing
from turnout.core.facts import ShortCircuit
from turnout.core.graph import Role, TaskSpec
from turnout.core.rules import TriggerRule

# The first is the usual fix for a join. The second also runs the task when all upstream tasks were skipped.
JOIN_RULES = (TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS, TriggerRule.NONE_FAILED)


class Fix(NamedTuple):
    text: str
    subject: Subject
    scenario: Scenario
    # One that Airflow does not have. It is offered only beside this one, and its text continues this one's.
    beside: "Fix | None" = None


def first_that_works(
    candidates: Iterable[Fix], works: Callable[[Simulation], bool], only: Collection[str] = ()
) -> str | None:
    def passes(fix: Fix) -> bool:
        return works(Simulation(fix.subject, fix.scenario, only))

    if not (fix := next(filter(passes, candidates), None)):
        return None
    return fix.text + fix.beside.text if fix.beside and passes(fix.beside) else fix.text


def named(subject: Subject, task_id: str) -> str:
    where = subject.tasks[task_id].defined_at
    return f"{task_id} ({place(where)})" if where else task_id


def rule(subject: Subject, scenario: Scenario, task_ids: Sequence[str], new: TriggerRule) -> Fix:
    text = f'give {listing([named(subject, each) for each in task_ids])} trigger_rule="{new}"'
    return Fix(text, _changing(subject, task_ids, rule=new), scenario)


def for_joins(subject: Subject, scenario: Scenario, task_ids: Sequence[str]) -> Iterator[Fix]:
    """Yields the rules for tasks in which the arms of a branch meet."""
    usual, *others = (rule(subject, scenario, task_ids, each) for each in JOIN_RULES)
    stricter = rule(subject, scenario, task_ids, own := TriggerRule.ALL_CHOSEN_SUCCESS)
    text = f' or, in Turnout only, "{own}", which does not run after a chosen path that skips itself'
    yield usual._replace(beside=stricter._replace(text=text))
    yield from others


def teardown(subject: Subject, scenario: Scenario, task_ids: Sequence[str]) -> Fix:
    names = listing([named(subject, each) for each in task_ids])
    text = f"if it is for cleaning up, call .as_teardown() on {names} in place of a trigger_rule"
    changed = _changing(subject, task_ids, role=Role.TEARDOWN, rule=TriggerRule.ALL_DONE_SETUP_SUCCESS)
    return Fix(text, changed, scenario)


def respecting_rules(subject: Subject, scenario: Scenario, gate: str) -> Fix:
    decides = subject.deciders[gate]
    assert isinstance(decides, ShortCircuit)
    facts = replace(subject.about(gate), decides=replace(decides, all_descendants=False))
    changed = Subject(subject.graph, replace(subject.facts, tasks=subject.facts.tasks | {gate: facts}))
    return Fix(f"give {named(subject, gate)} ignore_downstream_trigger_rules=False", changed, scenario)


def choice(subject: Subject, scenario: Scenario, decider: str, new: tuple[str, ...] | bool, text: str) -> Fix:
    return Fix(text, subject, with_fields(scenario, choose={**scenario.choose, decider: new}))


def detour(subject: Subject, scenario: Scenario, decider: str, task_ids: Sequence[str]) -> Fix:
    """Inserts an empty task for the decider to skip, so that the trigger rules of `task_ids` decide for them."""
    step, spec = _free_id(subject, f"to_{task_ids[0].rpartition('.')[2]}"), subject.tasks[decider]
    tasks = []
    for task in subject.graph.tasks:
        upstream = tuple(step if each == decider and task.task_id in task_ids else each for each in task.upstream)
        tasks.append(replace(task, upstream=upstream))
        if task is spec:
            shared = spec.expansion if spec.expansion != decider else None
            tasks.append(TaskSpec(task_id=step, upstream=(decider,), group=spec.group, expansion=shared, noop=True))
    chosen = scenario.choose.get(decider, subject.default_choice(decider))
    if not isinstance(chosen, bool):
        chosen = tuple(step if name in task_ids else name for name in chosen)
    text = f"put an EmptyOperator between {named(subject, decider)} and {listing(task_ids)}"
    if decider in subject.branches:
        text += ", and let the branch choose that task instead"
    changed = Subject(replace(subject.graph, tasks=tuple(tasks)), subject.facts)
    return Fix(text, changed, with_fields(scenario, choose={**scenario.choose, decider: chosen}))


def last_task(subject: Subject, scenario: Scenario, after: Sequence[str]) -> Fix:
    """Adds a leaf that fails the run if one of these tasks fails, and has no other effect."""
    leaf = TaskSpec(task_id=_free_id(subject, "done"), upstream=tuple(after), rule=TriggerRule.NONE_FAILED, noop=True)
    text = (
        f'add EmptyOperator(task_id="{leaf.task_id}", trigger_rule="{leaf.rule}") after {listing(after)}, '
        "so that a last task fails with the work"
    )
    return Fix(text, Subject(replace(subject.graph, tasks=(*subject.graph.tasks, leaf)), subject.facts), scenario)


def against_forced_skip(subject: Subject, scenario: Scenario, decider: str, task_ids: Sequence[str]) -> Iterable[Fix]:
    """Yields the fixes for tasks that the decider skips regardless of their trigger rules."""
    is_gate = isinstance(subject.deciders[decider], ShortCircuit)
    if is_gate:
        yield (lenient := respecting_rules(subject, scenario, decider))
        if all(subject.tasks[each].rule is TriggerRule.ALL_DONE for each in task_ids):
            yield teardown(subject, scenario, task_ids)
    if children := [each for each in task_ids if decider in subject.tasks[each].upstream]:
        yield detour(subject, scenario, decider, children)
        if is_gate:
            both = detour(lenient.subject, scenario, decider, children)
            yield both._replace(text=f"{lenient.text}, and {both.text}")


def _changing(subject: Subject, task_ids: Iterable[str], **fields: object) -> Subject:
    tasks = subject.tasks | {each: replace(subject.tasks[each], **fields) for each in task_ids}
    return Subject(replace(subject.graph, tasks=tuple(tasks.values())), subject.facts)


def _free_id(subject: Subject, task_id: str) -> str:
    while task_id in subject.tasks:
        task_id += "_"
    return task_id
