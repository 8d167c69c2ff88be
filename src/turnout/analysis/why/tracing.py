"""Following reasons from task to task. However large the run, the answer stays about a page long."""

from collections.abc import Sequence

from turnout.analysis.why import remedies, sentences
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.why.explanation import Cause, Explanation
from turnout.analysis.why.sentences import Account
from turnout.analysis.wording import did
from turnout.core import reasons
from turnout.core.events import TaskInstanceRecord
from turnout.core.states import RunState, TaskKey, TaskState

# Beyond these, tasks are summed up: in a chain, side by side, by depth, and in all.
_MOST_RELAYS = 3
_MOST_ABREAST = 5
_DEEPEST = 6
_MOST_SENTENCES = 30


def of_tasks(evidence: Evidence, instances: Sequence[TaskInstanceRecord]) -> Explanation:
    # The indexes of a mapped task that did not succeed are the ones that the question is about.
    ordered = sorted(evidence.in_order(instances), key=lambda each: each.state is TaskState.SUCCESS)
    return Explanation(_Tracer(evidence).abreast(ordered, 0), remedies.for_tasks(evidence, instances))


def of_run(evidence: Evidence) -> Explanation:
    """The state of the run, and then that of every task that has not succeeded and had no part in it."""
    tracer, culprits = _Tracer(evidence), _behind_run(evidence)
    causes = tracer.behind(culprits, 1)
    run = Cause(sentences.of_run(evidence), state=evidence.state, is_root=not culprits, causes=causes)
    if not evidence.state.finished:
        return Explanation((run,))
    others = [each for each in evidence.table if each.state is not TaskState.SUCCESS and each.key not in tracer.told]
    above_others = {culprit.key for each in others for culprit in evidence.culprits(each)}
    last = [each for each in others if each.key not in above_others]
    return Explanation((run, *tracer.abreast(last, 0)), remedies.for_run(evidence))


def _behind_run(evidence: Evidence) -> list[TaskInstanceRecord]:
    if evidence.state is RunState.RUNNING and not evidence.hold:
        return [each for each in evidence.table if not each.state.finished and each.state is not TaskState.PENDING]
    match evidence.reason:
        case reasons.LeavesEnded(failed_leaves) if failed_leaves:
            return evidence.witnesses(
                failed_leaves, (each for leaf in evidence.topology.leaves for each in evidence.of(leaf))
            )
        case reasons.LeavesEnded() | reasons.FailedFast():
            failed = [each for each in evidence.table if each.state is TaskState.FAILED]
            return [each for each in failed if not isinstance(each.reason, reasons.FailedFast)]
    return []


class _Tracer:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._sentences = 0
        # No task is explained twice, which also keeps a ladder of diamonds from doubling at each rung.
        self.told: set[TaskKey] = set()
        # Those of them whose sentence has come already.
        self._written: set[TaskKey] = set()

    def behind(self, culprits: Sequence[TaskInstanceRecord], depth: int) -> tuple[Cause, ...]:
        fresh = [each for each in culprits if each.key not in self.told]
        to_the_roots = depth >= _DEEPEST or self._sentences >= _MOST_SENTENCES
        relays, ends = self._climb(fresh, to_the_roots=to_the_roots)
        if len(relays) <= (0 if to_the_roots else _MOST_RELAYS):
            return self.abreast(fresh, depth)
        direct = {each.key for each in fresh}
        beside = self.abreast([each for each in ends if each.key in direct], depth)
        return (*beside, self._summary(relays, ends, depth))

    def abreast(self, instances: Sequence[TaskInstanceRecord], depth: int) -> tuple[Cause, ...]:
        alike: dict[Account, list[TaskInstanceRecord]] = {}
        for instance in instances:
            alike.setdefault(sentences.account(self._evidence, instance), []).append(instance)
        self.told.update(each.key for each in instances)
        groups = list(alike.items())
        shown = groups if len(groups) <= _MOST_ABREAST else groups[: _MOST_ABREAST - 1]
        causes = [self._cause(account, group, depth) for account, group in shown]
        rest = [each for _, group in groups[len(shown) :] for each in group]
        if roots := [each for each in rest if not self._evidence.culprits(each)]:
            text = f"{_fared(roots)} too, for other reasons. Ask about one of them to see its own."
            causes.append(Cause(text, _keys(roots), _state(roots), is_root=True))
        if others := [each for each in rest if self._evidence.culprits(each)]:
            causes.append(self._summary(*self._climb(others, to_the_roots=True), depth))
        return tuple(causes)

    def _cause(self, account: Account, group: list[TaskInstanceRecord], depth: int) -> Cause:
        self._sentences += 1
        self._written.update(_keys(group))
        # Tasks with one account have named the same culprits.
        culprits = self._evidence.culprits(group[0])
        causes = self.behind(culprits, depth + 1)
        text = account.about(group)
        if culprits and not causes:
            ruling = self._evidence.ruling(group[0])
            fate = f", and {_fared(culprits)}" if ruling and ruling.total == 1 else ""
            text = f"{text.removesuffix('.')}{fate} {self._pointer(culprits)}."
        code = self._evidence.code_at(account.where) if account.where else None
        return Cause(text, _keys(group), account.state, not culprits, account.where, code, causes)

    def _summary(self, relays: list[TaskInstanceRecord], ends: list[TaskInstanceRecord], depth: int) -> Cause:
        self._sentences += 1
        self.told.update(_keys(relays))
        self._written.update(_keys(relays))
        causes = self.abreast([each for each in ends if each.key not in self.told], depth + 1)
        source = "because of the tasks before them" if len(relays) > 1 else "because of the tasks before it"
        text = f"{_fared(relays)} in turn, {source}{'' if causes else f' {self._pointer(ends)}'}."
        return Cause(text, _keys(relays), _state(relays), causes=causes)

    def _pointer(self, instances: Sequence[TaskInstanceRecord]) -> str:
        return "(see above)" if self._written.issuperset(_keys(instances)) else "(see below)"

    def _climb(
        self, starts: Sequence[TaskInstanceRecord], *, to_the_roots: bool
    ) -> tuple[list[TaskInstanceRecord], list[TaskInstanceRecord]]:
        """The tasks that only handed on what befell those above them, nearest first, and the tasks where that began."""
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
            fresh = [each for each in culprits if each.key not in queued and each.key not in self.told]
            queue += fresh
            queued.update(each.key for each in fresh)
        return relays, self._evidence.in_order(ends)


def _fared(instances: Sequence[TaskInstanceRecord]) -> str:
    state = _state(instances)
    return f"{sentences.listed(instances)} {did(state, len(instances)) if state else 'did not succeed'}"


def _keys(instances: Sequence[TaskInstanceRecord]) -> tuple[TaskKey, ...]:
    return tuple(each.key for each in instances)


def _state(instances: Sequence[TaskInstanceRecord]) -> TaskState | None:
    return instances[0].state if all(each.state is instances[0].state for each in instances) else None
