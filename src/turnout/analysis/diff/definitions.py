"""What two versions of a DAG say differently: their tasks, what those can decide, and their settings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta

from turnout.analysis.diff.change import Change, Kind
from turnout.analysis.diff.choices import Counterparts, effect
from turnout.analysis.scenario import shown
from turnout.analysis.subject import Subject
from turnout.core import assets, timetables
from turnout.core.errors import listing
from turnout.core.facts import SelfSkip
from turnout.core.graph import Graph, GroupSpec, TaskSpec
from turnout.core.records import iso

_Settings = dict[str, object]


def changed_tasks(old: Subject, new: Subject) -> set[str]:
    """Those that may end differently, or count differently for the run, although all above them end alike."""
    shared = old.tasks.keys() & new.tasks.keys()
    return (old.tasks.keys() ^ new.tasks.keys()) | {each for each in shared if _shape(old, each) != _shape(new, each)}


def _shape(subject: Subject, task_id: str) -> object:
    task, decides = subject.tasks[task_id], subject.deciders.get(task_id)
    return (
        *({*task.upstream}, {*task.optional}, {*subject.topology.downstream[task_id]}),
        *(task.rule, task.role, task.fails_run, subject.graph.fail_fast),
        *(task.expansion, subject.graph.expansions.get(task.expansion or "")),
        subject.about(task_id).self_skip,
        [effect(subject, task_id, each) for each in subject.choices(task_id)] if decides else None,
        getattr(decides, "all_descendants", None),
    )


def of_tasks(old: Subject, new: Subject) -> Iterator[Change]:
    for kind, one, other in ((Kind.ADDED, new, old), (Kind.REMOVED, old, new)):
        if apart := [task_id for task_id in one.tasks if task_id not in other.tasks]:
            yield _added_or_removed(kind, one, apart, new)
    for task_id in (each for each in new.tasks if each in old.tasks):
        where = new.tasks[task_id].defined_at
        for words, one, other in (("can now", new, old), ("can no longer", old, new)):
            also = _can_do(other, task_id)
            apart = [each for each in _can_do(one, task_id) if each not in also] + _only_returned(one, other, task_id)
            if apart:
                yield Change(Kind.CHOICE, task_id, f"{task_id} {words} {listing(apart, most=6)}.", where)


def _added_or_removed(kind: Kind, subject: Subject, task_ids: list[str], new: Subject) -> Change:
    are, is_added = "are" if len(task_ids) > 1 else "is", kind is Kind.ADDED
    message = f"{listing(task_ids, most=6)} {are} {'new' if is_added else 'gone'}."
    topology = subject.topology
    if waiting := topology.in_order({child for each in task_ids for child in topology.downstream[each]} - {*task_ids}):
        verb = f"wait{'s' * (len(waiting) == 1)}" if is_added else "waited"
        message += f" {listing(waiting)} {verb} for {'them' if len(task_ids) > 1 else 'it'}."
    where = subject.tasks[task_ids[0]].defined_at if is_added else new.graph.defined_at
    return Change(kind, task_ids[0], message, where, takes_along=tuple(task_ids[1:]))


def _can_do(subject: Subject, task_id: str) -> list[str]:
    facts = subject.about(task_id)
    found = ["skip itself"] * (facts.self_skip is SelfSkip.SHOWN) + ["skip other tasks"] * facts.skips_others
    if approval := subject.approvals.get(task_id):
        return [*found, "fail on a rejection" if approval.fails_on_reject else "skip tasks on a rejection"]
    if task_id in subject.deciders and task_id not in subject.branches:
        return found + [f"return {shown(each)}" for each in subject.choices(task_id)]
    return found


def _only_returned(one: Subject, other: Subject, task_id: str) -> list[str]:
    """A branch that cannot be read may return anything, so it is never said to lack a result."""
    own, theirs = one.branches.get(task_id), other.branches.get(task_id)
    if not own or (theirs and not theirs.is_complete):
        return []
    counterparts = Counterparts(other, task_id, [each.names for each in theirs.results] if theirs else [])
    apart = {tuple(sorted(each.names)) for each in own.results if counterparts.of(one, each.names) is None}
    return [f"{'offer' if own.options else 'return'} {shown(names)}" for names in sorted(apart)]


def of_settings(old: Graph, new: Graph) -> Iterator[Change]:
    for name, change in _differing(_of_dag(old), _of_dag(new)):
        yield Change(Kind.SETTING, None, f"{name} {change}.", new.defined_at)
    old_groups = {each.group_id: each for each in old.groups}
    for group in (each for each in new.groups if each.group_id in old_groups):
        for name, change in _differing(_of_group(old_groups[group.group_id]), _of_group(group)):
            yield Change(Kind.SETTING, None, f"{name} of the group {group.group_id} {change}.", new.defined_at)
    # A change to default_args is one line, however many tasks it reaches.
    old_tasks, alike = {each.task_id: each for each in old.tasks}, defaultdict[tuple[str, str], list[TaskSpec]](list)
    for task in (each for each in new.tasks if each.task_id in old_tasks):
        for differing in _differing(_of_task(old_tasks[task.task_id]), _of_task(task)):
            alike[differing].append(task)
    for (name, change), tasks in alike.items():
        ids = [each.task_id for each in tasks]
        yield Change(
            Kind.SETTING, ids[0], f"{name} of {listing(ids)} {change}.", tasks[0].defined_at, None, tuple(ids[1:])
        )


def _differing(old: _Settings, new: _Settings) -> Iterator[tuple[str, str]]:
    return ((name, f"is now {new[name]}, and was {old[name]}") for name in new if new[name] != old[name])


def _of_dag(graph: Graph) -> _Settings:
    schedule = timetables.summary(graph.schedule)
    has_intervals = isinstance(graph.schedule, timetables.Intervals)
    return {
        "schedule": f"{schedule}{' with data intervals' * has_intervals}",
        "The time zone": graph.timezone,
        "The condition on assets": _condition(graph.asset_condition) if graph.asset_condition else None,
        "catchup": graph.window.catchup,
        # Without catchup the start makes no difference once it has passed, and many files work it out from now().
        "start_date": iso(graph.window.start) if graph.window.catchup and graph.window.start else None,
        "end_date": iso(graph.window.end) if graph.window.end else None,
        "The list of params": _names(graph.params),
        "max_active_runs": graph.max_active_runs,
        "max_active_tasks": graph.max_active_tasks,
        "dagrun_timeout": _duration(graph.timeout),
        "fail_fast": graph.fail_fast,
        "The list of states with a callback": _names(graph.callbacks),
        "access_control": graph.access_control
        and _names(f"{role}: {' '.join(sorted(held))}" for role, held in graph.access_control.items()),
        "The number of deadlines": len(graph.deadlines),
    }


def _of_group(group: GroupSpec) -> _Settings:
    return {"retries": group.retry.times, "timeout": _duration(group.timeout)}


def _of_task(task: TaskSpec) -> _Settings:
    upstream = (f"optional({each})" if each in task.optional else each for each in task.upstream)
    sensed = task.awaits if task.senses else None
    return {
        "The operator": task.operator,
        "trigger_rule": task.rule,
        "The list of upstream tasks": _names(upstream),
        "The role": task.role,
        "The mapping": "over a list" if task.expansion else None,
        "retries": task.retry.times,
        "retry_delay": _duration(task.retry.delay),
        "execution_timeout": _duration(task.timeout),
        "total_timeout": _duration(task.total_timeout),
        "sla": _duration(task.sla),
        "pool": task.claim.pool,
        "queue": task.claim.queue,
        "depends_on_past": task.claim.depends_on_past,
        "wait_for_downstream": task.claim.wait_for_downstream,
        "The list of states with a callback": _names(task.callbacks),
        "The list of outlets": _names(map(_condition, task.outlets)),
        "trigger_dag_id": task.triggers,
        "wait_for_completion": bool(task.triggers and task.awaits),
        "external_dag_id": task.senses,
        "The list of awaited tasks": sensed and _names([*sensed.task_ids, *filter(None, [sensed.group])]),
        "execution_delta": sensed and _duration(sensed.earlier_by),
    }


def _condition(condition: assets.Condition) -> str:
    if isinstance(condition, assets.AllOf | assets.AnyOf):
        between = " & " if isinstance(condition, assets.AllOf) else " | "
        return f"({between.join(sorted(map(_condition, condition.terms)))})"
    return condition.uri if isinstance(condition, assets.AssetSpec | assets.ByUri) else condition.name


def _names(names: Iterable[str]) -> str:
    return f"[{', '.join(sorted(names))}]"


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else str(timedelta(seconds=seconds))
