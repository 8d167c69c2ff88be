"""Builds an explanation by following reasons from task to task. It stays about a page long, however large the run."""

from collections import Counter
from collections.abc import Sequence

from turnout.analysis.why import remedies, sentences
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.why.explanation import Cause, Explanation
from turnout.analysis.why.sentences import Description
from turnout.analysis.wording import brief, did
from turnout.core import reasons
from turnout.core.errors import listing
from turnout.core.events import TaskInstanceRecord
from turnout.core.states import RunState, TaskKey, TaskState

Instances = Sequence[TaskInstanceRecord]

# Beyond these limits, tasks are summed up in one sentence. A relay is a task that only passed on a skip or a failure.
_MOST_RELAYS = 3
_MOST_SIBLINGS = 5
_DEEPEST = 6
_MOST_SENTENCES = 30


def of_tasks(evidence: Evidence, instances: Instances) -> Explanation:
    return Explanation(causes_of_tasks(evidence, instances), remedies.for_tasks(evidence, instances))


def causes_of_tasks(evidence: Evidence, instances: Instances) -> tuple[Cause, ...]:
    # The indexes that did not succeed come first, since the user is most likely asking about those.
    ordered = sorted(evidence.in_order(instances), key=lambda each: each.state is TaskState.SUCCESS)
    return _Tracer(evidence).explain_each(ordered, 0)


def of_group(evidence: Evidence, group_id: str) -> Explanation:
    """Sums the group up, and explains those of its tasks that did not succeed."""
    instances = evidence.in_group(group_id)
    counts = Counter(each.state for each in instances)
    tally = listing([f"{counts[state]:,} {did(state, counts[state])}" for state in TaskState if counts[state]], most=12)
    last = _last_of(evidence, [each for each in instances if each.state is not TaskState.SUCCESS])
    causes = _Tracer(evidence).explain_each(last, 1)
    whole = Cause(f"Of the tasks in {group_id}, {tally}.", state=_state(instances), is_root=not causes, causes=causes)
    return Explanation((whole,), remedies.for_tasks(evidence, last))


def of_removed(instances: Instances) -> Explanation:
    alike: dict[Description, list[TaskInstanceRecord]] = {}
    for each in instances:
        alike.setdefault(Description(each.state, "", brief(each.reason) if each.reason else "", None), []).append(each)
    return Explanation(
        tuple(Cause(said.about(group), _keys(group), said.state, is_root=True) for said, group in alike.items())
    )


def of_run(evidence: Evidence) -> Explanation:
    """Explains the run's state, and then the other tasks that did not succeed."""
    tracer = _Tracer(evidence)
    run = tracer.explain_run()
    if not evidence.state.finished:
        return Explanation((run,))
    others = [each for each in evidence.table if each.state is not TaskState.SUCCESS and each.key not in tracer.covered]
    return Explanation((run, *tracer.explain_each(_last_of(evidence, others), 0)), remedies.for_run(evidence))


def cause_of_run(evidence: Evidence) -> Cause:
    return _Tracer(evidence).explain_run()


def _last_of(evidence: Evidence, instances: Instances) -> Instances:
    """Leaves out those that will be explained as the causes of others."""
    above = {culprit.key for each in instances for culprit in evidence.culprits(each)}
    return [each for each in instances if each.key not in above]


def _behind_run(evidence: Evidence) -> list[TaskInstanceRecord]:
    if evidence.state is RunState.RUNNING and not evidence.hold:
        unfinished = (each for each in evidence.table if not each.state.finished)
        return [each for each in unfinished if each.state is not TaskState.PENDING or each.due_at]
    match evidence.reason:
        case reasons.LeavesEnded(failed_leaves) if failed_leaves:
            leaves = (each for leaf in evidence.topology.leaves for each in evidence.of(leaf))
            return evidence.witnesses(failed_leaves, leaves)
        case reasons.LeavesEnded() | reasons.FailedFast():
            failed = [each for each in evidence.table if each.state is TaskState.FAILED]
            return [each for each in failed if not isinstance(each.reason, reasons.FailedFast)]
    return []


class _Tracer:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._sentences = 0
        # No task is explained twice, which also keeps the output from doubling at each diamond in the graph.
        self.covered: set[TaskKey] = set()
        # The covered tasks whose sentence has been written already.
        self._written: set[TaskKey] = set()

    def explain_run(self) -> Cause:
        evidence, culprits = self._evidence, _behind_run(self._evidence)
        causes = self.behind(culprits, 1)
        return Cause(sentences.of_run(evidence), state=evidence.state, is_root=not culprits, causes=causes)

    def behind(self, culprits: Instances, depth: int) -> tuple[Cause, ...]:
        fresh = [each for each in culprits if each.key not in self.covered]
        to_the_roots = depth >= _DEEPEST or self._sentences >= _MOST_SENTENCES
        relays, ends = self._walk_up(fresh, to_the_roots=to_the_roots)
        if len(relays) <= (0 if to_the_roots else _MOST_RELAYS):
            return self.explain_each(fresh, depth)
        direct = {each.key for each in fresh}
        beside = self.explain_each([each for each in ends if each.key in direct], depth)
        return (*beside, self._summary(relays, ends, depth))

    def explain_each(self, instances: Instances, depth: int) -> tuple[Cause, ...]:
        alike: dict[Description, list[TaskInstanceRecord]] = {}
        for instance in instances:
            alike.setdefault(sentences.describe(self._evidence, instance), []).append(instance)
        self.covered.update(each.key for each in instances)
        groups = list(alike.items())
        shown = groups if len(groups) <= _MOST_SIBLINGS else groups[: _MOST_SIBLINGS - 1]
        causes = [self._cause(description, group, depth) for description, group in shown]
        rest = [each for _, group in groups[len(shown) :] for each in group]
        if roots := [each for each in rest if not self._evidence.culprits(each)]:
            text = f"{_outcome_of(roots)} too, for other reasons. Ask about one of them to see its own."
            causes.append(Cause(text, _keys(roots), _state(roots), is_root=True))
        if others := [each for each in rest if self._evidence.culprits(each)]:
            causes.append(self._summary(*self._walk_up(others, to_the_roots=True), depth))
        return tuple(causes)

    def _cause(self, description: Description, group: list[TaskInstanceRecord], depth: int) -> Cause:
        self._sentences += 1
        self._written.update(_keys(group))
        # Tasks with the same description have the same culprits.
        culprits = self._evidence.culprits(group[0])
        causes = self.behind(culprits, depth + 1)
        text = description.about(group)
        if culprits and not causes:
            ruling = self._evidence.ruling(group[0])
            fate = f", and {_outcome_of(culprits)}" if ruling and ruling.total == 1 else ""
            text = f"{text.removesuffix('.')}{fate} {self._pointer(culprits)}."
        code = self._evidence.code_at(description.where) if description.where else None
        return Cause(text, _keys(group), description.state, not culprits, description.where, code, causes)

    def _summary(self, relays: Instances, ends: Instances, depth: int) -> Cause:
        self._sentences += 1
        self.covered.update(_keys(relays))
        self._written.update(_keys(relays))
        causes = self.explain_each([each for each in ends if each.key not in self.covered], depth + 1)
        source = "because of the tasks before them" if len(relays) > 1 else "because of the tasks before it"
        text = f"{_outcome_of(relays)} in turn, {source}{'' if causes else f' {self._pointer(ends)}'}."
        return Cause(text, _keys(relays), _state(relays), causes=causes)

    def _pointer(self, instances: Instances) -> str:
        return "(see above)" if self._written.issuperset(_keys(instances)) else "(see below)"

    def _walk_up(self, starts: Instances, *, to_the_roots: bool) -> tuple[Instances, Instances]:
        """Returns the relays, nearest first, and the tasks at which their skip or failure began."""
        relays, ends = [], []
        queue, queued = list(starts), {each.key for each in starts}
        followed: set[object] = set()
        for instance in queue:
            ruling = self._evidence.ruling(instance)
            # The indexes of a mapped task below another all have the same culprits, and may be thousands.
            if ruling and (instance.task_id, ruling) in followed:
                relays.append(instance)
                continue
            culprits = self._evidence.culprits(instance)
            if not culprits or not (to_the_roots or (ruling and ruling.total == len(culprits))):
                ends.append(instance)
                continue
            relays.append(instance)
            followed.add((instance.task_id, ruling))
            fresh = [each for each in culprits if each.key not in queued and each.key not in self.covered]
            queue += fresh
            queued.update(each.key for each in fresh)
        return relays, self._evidence.in_order(ends)


def _outcome_of(instances: Instances) -> str:
    state = _state(instances)
    return f"{sentences.listed(instances)} {did(state, len(instances)) if state else 'did not succeed'}"


def _keys(instances: Instances) -> tuple[TaskKey, ...]:
    return tuple(each.key for each in instances)


def _state(instances: Instances) -> TaskState | None:
    return instances[0].state if all(each.state is instances[0].state for each in instances) else None
