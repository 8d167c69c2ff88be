"""Fixes for what happened in a run. The run is simulated from its stored reasons, as it was and with each fix.

No DAG file is imported, so the branches and their choices are also read from the stored reasons.
"""

from collections.abc import Iterable, Iterator, Sequence

from turnout.analysis import fixes
from turnout.analysis.checks import failures
from turnout.analysis.fixes import Fix
from turnout.analysis.scenario import Scenario
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Choice, Subject
from turnout.analysis.why.evidence import Evidence
from turnout.core import reasons, skips
from turnout.core.events import TaskInstanceRecord
from turnout.core.facts import Branch, DagFacts, ShortCircuit, TaskFacts
from turnout.core.gates import Purpose
from turnout.core.rules import RUN, TriggerRule, verdict
from turnout.core.states import RunState, TaskState
from turnout.core.topology import Topology

# The most tasks to find a fix for. Each costs a few simulations.
_MOST_TRIED = 3


def for_tasks(evidence: Evidence, instances: Sequence[TaskInstanceRecord]) -> tuple[str, ...]:
    skipped = next((each for each in instances if each.state is TaskState.SKIPPED), None)
    if not skipped or not (run := _replay(evidence, [skipped.task_id])):
        return ()
    fix = _against_skip(evidence, run, skipped, was_asked=True)
    return (fix,) if fix else ()


def for_run(evidence: Evidence) -> tuple[str, ...]:
    hides = evidence.state is RunState.SUCCESS and any(each.state is TaskState.FAILED for each in evidence.table)
    # Nobody asked about these tasks, so only a skip that is unlikely to be meant gets a fix.
    suspects = {ti.task_id: ti for ti in evidence.table if _is_join(evidence, ti) or _is_overridden(evidence, ti)}
    if not (hides or suspects) or not (run := _replay(evidence, ())):
        return ()
    found = [_against_skip(evidence, run, each, was_asked=False) for each in list(suspects.values())[:_MOST_TRIED]]
    if hides and (absorbers := failures.absorbers_in(run)):
        found.insert(0, failures.suggest_fix(run, absorbers))
    return tuple(dict.fromkeys(filter(None, found)))


def _against_skip(evidence: Evidence, run: Simulation, skipped: TaskInstanceRecord, *, was_asked: bool) -> str | None:
    def works(fixed: Simulation) -> bool:
        alike = [each for each in fixed.of(skipped.task_id) if each.map_index == skipped.map_index]
        return any(each.try_number for each in alike or fixed.of(skipped.task_id))

    return fixes.first_that_works(_candidates(evidence, run, skipped, was_asked), works, [skipped.task_id])


def _candidates(evidence: Evidence, run: Simulation, skipped: TaskInstanceRecord, was_asked: bool) -> Iterator[Fix]:
    chain = _chain(evidence, [skipped])
    if joins := _task_ids(each for each in chain if _is_join(evidence, each)):
        yield from fixes.for_joins(run.subject, run.scenario, joins)
    for each in [each for each in chain if _is_overridden(evidence, each)][:_MOST_TRIED]:
        assert isinstance(each.reason, reasons.SkippedBy)
        if (decider := each.reason.decider.task_id) in run.subject.deciders:
            yield from fixes.against_forced_skip(run.subject, run.scenario, decider, [each.task_id])
    if was_asked and (collectors := _task_ids(each for each in chain if _is_collector(evidence, each))):
        both = evidence.topology.in_order({*joins, *collectors})
        for rule in fixes.JOIN_RULES:
            fix = fixes.rule(run.subject, run.scenario, both, rule)
            yield fix._replace(text=f"if {skipped.task_id} should run all the same, {fix.text}")


def _task_ids(instances: Iterable[TaskInstanceRecord]) -> list[str]:
    return list(dict.fromkeys(each.task_id for each in instances))


def _chain(evidence: Evidence, starts: Iterable[TaskInstanceRecord]) -> list[TaskInstanceRecord]:
    """These tasks, and the skipped tasks that caused their states. One index stands for all that were skipped alike."""
    found = list(starts)
    seen = {(each.task_id, type(each.reason)) for each in found}
    for instance in found:
        for each in evidence.culprits(instance):
            if each.state is TaskState.SKIPPED and (mark := (each.task_id, type(each.reason))) not in seen:
                seen.add(mark)
                found.append(each)
    return evidence.in_order(found)


def _is_skipped_by_rule(evidence: Evidence, instance: TaskInstanceRecord) -> bool:
    """Whether the task was skipped by a trigger rule that an upstream success would have met."""
    ruling = evidence.ruling(instance) if instance.state is TaskState.SKIPPED else None
    return ruling is not None and ruling.purpose is Purpose.RULE and verdict(ruling.rule, TaskState.SUCCESS) is RUN


def _succeeded_above(evidence: Evidence, instance: TaskInstanceRecord) -> set[str]:
    parents = evidence.topology.upstream[instance.task_id]
    return {parent for parent in parents if any(each.state is TaskState.SUCCESS for each in evidence.of(parent))}


def _is_join(evidence: Evidence, instance: TaskInstanceRecord) -> bool:
    """Whether a branch's chosen path reached the task, and an arm that it did not choose made the task skip."""
    topology = evidence.topology
    if len(topology.upstream[instance.task_id]) < 2 or not _is_skipped_by_rule(evidence, instance):
        return False
    if not (succeeded := _succeeded_above(evidence, instance)):
        return False
    forced = (each.reason for each in _chain(evidence, [instance]) if isinstance(each.reason, reasons.SkippedBy))
    branches = {each.decider.task_id for each in forced if each.how == "branch"}
    return not succeeded.isdisjoint(branches | topology.descendants(branches, up_to=instance.task_id))


def _is_collector(evidence: Evidence, instance: TaskInstanceRecord) -> bool:
    """Whether a skipped task collects from several tasks or from a map, and so may be meant to run without some."""
    if not _is_skipped_by_rule(evidence, instance):
        return False
    if any(isinstance(each.reason, reasons.NothingToMap) for each in evidence.culprits(instance)):
        return True
    forced = [each.reason for each in _chain(evidence, [instance]) if isinstance(each.reason, reasons.SkippedBy)]
    if not forced:
        return bool(_succeeded_above(evidence, instance))
    # An arm that was not chosen is skipped on purpose. But a branch that chooses nothing skips its join as well.
    topology = evidence.topology
    return len(topology.upstream[instance.task_id]) > 1 and all(
        each.how == "branch"
        and set(topology.downstream[each.decider.task_id]) <= topology.ancestors([instance.task_id])
        for each in forced
    )


def _is_overridden(evidence: Evidence, instance: TaskInstanceRecord) -> bool:
    if not isinstance(instance.reason, reasons.SkippedBy):
        return False
    topology, rule = evidence.topology, evidence.topology.tasks[instance.task_id].rule
    # Where default_args give all arms a lenient rule, the rule says nothing about any of them.
    siblings = topology.downstream[instance.reason.decider.task_id]
    is_shared = len(siblings) > 1 and all(topology.tasks[each].rule is rule for each in siblings)
    is_arm = instance.reason.how == "branch" and is_shared
    return verdict(rule, TaskState.SKIPPED) is RUN and rule is not TriggerRule.ALL_SKIPPED and not is_arm


def _replay(evidence: Evidence, only: Sequence[str]) -> Simulation | None:
    """Simulates the run. Returns None if it ends differently, as it may after a user's marking or a race."""
    topology = evidence.topology
    facts: dict[str, TaskFacts] = {}
    choose: dict[str, Choice] = {}
    for each in evidence.table:
        if isinstance(each.reason, reasons.Decided) and each.reason.how != "skip":
            decides, choose[str(each.key)] = _decision(topology, each.task_id, each.reason)
            facts[each.task_id] = TaskFacts(decides=decides)
    scenario = Scenario(
        choose,
        fail=tuple(str(each.key) for each in evidence.table if each.state is TaskState.FAILED),
        skip=tuple(str(each.key) for each in evidence.table if isinstance(each.reason, reasons.SkippedItself)),
        items={source: max(each.items for each in evidence.of(source)) for source in topology.map_sources},
    )
    run = Simulation(Subject(topology.graph, DagFacts(dag_id=topology.graph.dag_id, tasks=facts)), scenario, only)
    same = all(evidence.state_now(each.key) is each.state for each in run.instances)
    return run if same else None


def _decision(topology: Topology, decider: str, decided: reasons.Decided) -> tuple[Branch | ShortCircuit, Choice]:
    if decided.how != "branch":
        reaches_all = decided.skips == skips.cut_off(topology, decider, all_descendants=True)
        return ShortCircuit(reaches_all, is_approval=decided.how == "approval"), False
    spared = set(topology.downstream[decider]).difference(decided.skips)
    return Branch(), topology.in_order(spared - topology.descendants(spared))
