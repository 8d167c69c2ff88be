"""The scenario that stands for a stored run."""

from collections import Counter, defaultdict

from turnout.analysis.scenario import Scenario
from turnout.analysis.subject import Choice, Subject
from turnout.core import reasons
from turnout.core.events import TaskInstanceRecord
from turnout.core.states import TaskState

# The most indexes of a task that are named for one outcome.
_MOST_INDEXES = 20


def of(subject: Subject, instances: list[TaskInstanceRecord]) -> tuple[Scenario, bool]:
    """Also says whether some indexes were left out, since the address would be too long."""
    by_task: dict[str, list[TaskInstanceRecord]] = defaultdict(list)
    for each in instances:
        if each.task_id in subject.tasks and each.state is not TaskState.REMOVED:
            by_task[each.task_id].append(each)
    choose, fail, skip, is_partial = dict[str, Choice](), list[str](), list[str](), False
    for task_id, own in by_task.items():
        choices = {
            each.key: _choice_behind(subject, task_id, each.reason)
            for each in own
            if isinstance(each.reason, reasons.Decided) and task_id in subject.deciders
        }
        if choices:
            choose[task_id] = usual = Counter(choices.values()).most_common(1)[0][0]
            choices = {key: choice for key, choice in choices.items() if choice != usual}
        failed = [each.key for each in own if each.state is TaskState.FAILED]
        skipped = [each.key for each in own if isinstance(each.reason, reasons.SkippedItself)]
        for names, keys in ((fail, failed), (skip, skipped)):
            if len(keys) == len(own):
                names.append(task_id)
            elif subject.tasks[task_id].expansion:
                names += map(str, keys[:_MOST_INDEXES])
                is_partial |= len(keys) > _MOST_INDEXES
        choose |= {str(key): choices[key] for key in list(choices)[:_MOST_INDEXES]}
        is_partial |= len(choices) > _MOST_INDEXES
    items = {
        source: max(counts)
        for source in subject.topology.in_order(subject.topology.map_sources)
        if (counts := [each.items for each in by_task.get(source, ()) if each.state is TaskState.SUCCESS])
    }
    return Scenario(choose, tuple(fail), tuple(skip), items=items), is_partial


def _choice_behind(subject: Subject, decider: str, decided: reasons.Decided) -> Choice:
    if decider not in subject.branches:
        return not decided.skips and decided.how != "approval"
    spared = [child for child in subject.topology.downstream[decider] if child not in decided.skips]
    below_others = subject.topology.descendants(spared)
    return tuple(child for child in spared if child not in below_others)
