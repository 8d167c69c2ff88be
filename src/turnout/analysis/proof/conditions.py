"""What at_least and all_chosen_success ask of the upstream tasks, as formulas. Each is built when a rule needs it."""

from collections.abc import Sequence

from turnout.analysis.proof.literals import RunLiterals
from turnout.analysis.proof.logic import FALSE, TRUE
from turnout.analysis.proof.verdicts import Conditions, Ruling
from turnout.core import lengths
from turnout.core.gates import Gate
from turnout.core.rules import RULES, SKIP, Condition, TriggerRule
from turnout.core.states import TaskState


class ConditionFormulas:
    def __init__(self, model: RunLiterals) -> None:
        self._model, self._logic, self._subject = model, model.logic, model.subject
        self.tracks_skips = any(task.rule is TriggerRule.ALL_CHOSEN_SUCCESS for task in model.subject.graph.tasks)
        # Whether a task's skip is its path's own, for its one exact index and for any of them.
        self._own_skip: dict[str, tuple[int, int]] = {}
        self._indexes: dict[tuple[str, int], list[int]] = {}

    def of(self, viewer: str, gate: Gate) -> Conditions | None:
        logic, model = self._logic, self._model
        if gate.rule is TriggerRule.ALL_CHOSEN_SUCCESS:
            own_skips = (self._own_skip_in(viewer, each) for each in gate.tasks)
            return Conditions({Condition.NO_OWN_SKIP: -logic.any(own_skips)})
        if not (least := RULES[gate.rule].least):
            return None
        enough = self.has_enough(viewer, gate, [TRUE] * len(gate.tasks))
        unskipped = []
        for task_id in gate.tasks:
            is_skipped = model.seen_by(viewer, task_id)[SKIP]
            unskipped += [logic.both(each, -is_skipped) for each in self._instances(viewer, task_id, least)]
        return Conditions(
            {Condition.ENOUGH: enough, Condition.OUT_OF_REACH: -enough}, -logic.at_least(least, unskipped)
        )

    def has_enough(self, viewer: str, gate: Gate, have_ended: Sequence[int]) -> int:
        logic, least, successes = self._logic, RULES[gate.rule].least, []
        for task_id, has_ended in zip(gate.tasks, have_ended, strict=True):
            counts = logic.both(has_ended, self._model.seen_by(viewer, task_id)[TaskState.SUCCESS])
            successes += [logic.both(counts, each) for each in self._instances(viewer, task_id, least)]
        return logic.at_least(least, successes)

    def _instances(self, viewer: str, task_id: str, least: int) -> list[int]:
        """A literal for each instance that may count, up to `least`. As read, there are as many as in a simulation."""
        subject, model = self._subject, self._model
        expansion = subject.tasks[task_id].expansion
        if expansion in (None, subject.tasks[viewer].expansion):
            return [TRUE]
        if (task_id, least) not in self._indexes:
            length = subject.graph.expansions[expansion or ""]
            usual, most = subject.simulated_length(task_id), lengths.evaluate(length, lambda _: least)
            others = (-model.assume() if index < usual else model.assume() for index in range(1, min(most, least)))
            self._indexes[task_id, least] = [TRUE, *others]
        return self._indexes[task_id, least]

    def add_skip(self, task_id: str, passed: Sequence[tuple[Gate, Ruling, int]], by_map: int) -> None:
        """Works out the kind of the task's skip. `by_map` is whether it is skipped for what it is mapped over."""
        logic, model, subject, task = self._logic, self._model, self._subject, self._model.tasks[task_id]
        own, unchosen = [task.skips_itself], list[int]()
        for decider, told in task.told_by.items():
            (unchosen if decider in subject.branches else own).append(logic.both(told, -task.escapes[decider]))
        for gate, ruling, reached in passed:
            may_be_own, may_be_unchosen = self._kinds_by_rule(task_id, gate, ruling)
            own.append(logic.both(reached, -task.is_forced, may_be_own))
            unchosen.append(logic.both(reached, -task.is_forced, may_be_unchosen))
        if expansion := subject.tasks[task_id].expansion:
            sources = list(lengths.sources(subject.graph.expansions[expansion]))
            if not sources and not subject.simulated_length(task_id):
                own = []
            for source in sources:
                # A source that was skipped passes its kind on. Any other has given nothing.
                is_unchosen = self._unchosen_in(task_id, source)
                own.append(logic.both(by_map, -task.is_forced, logic.either(-is_unchosen, self._own_skip[source][1])))
                unchosen.append(logic.both(by_map, is_unchosen))
        # Where both kinds apply, the first to arrive decides.
        contest = logic.both(logic.any(own), logic.any(unchosen))
        loses = FALSE if contest == FALSE else logic.both(contest, logic.free())
        model.race_outcomes.append(loses)
        is_own = logic.both(task.ends[SKIP], logic.any(own), -loses)
        if model.anyone_skips_others:
            is_own = logic.either(is_own, logic.both(task.ends[SKIP], model.assume()))
        differs = self._other_index_is_skipped(task_id)
        self._own_skip[task_id] = is_own, logic.either(is_own, differs if differs == FALSE else self._maybe(differs))

    def _kinds_by_rule(self, task_id: str, gate: Gate, ruling: Ruling) -> tuple[int, int]:
        """Whether the gate can skip the task because of an own skip, and whether it can without one."""
        logic, own, unchosen = self._logic, [], []
        has_own = logic.any(self._own_skip_in(task_id, each) for each in gate.tasks)
        seen = [self._model.seen_by(task_id, each) for each in gate.tasks]
        for case, decides in ruling.cases:
            if case.then is not SKIP:
                continue
            is_own = has_own if SKIP in case.because else FALSE
            early = [self._unchosen_in(task_id, each) for each in gate.tasks]
            if RULES[gate.rule].least:
                is_own = logic.either(is_own, -logic.any(each[SKIP] for each in seen), self._has_map(task_id, gate))
            else:
                early += [each[state] for each in seen for state in case.because - {SKIP}]
            own.append(logic.both(decides, is_own))
            unchosen.append(logic.both(decides, logic.either(-is_own, FALSE if case.every else logic.any(early))))
        return logic.any(own), logic.any(unchosen)

    def _has_map(self, viewer: str, gate: Gate) -> int:
        """A map that turns out short can put a count out of reach before any skip does."""
        tasks = self._subject.tasks
        return (
            TRUE if any(tasks[each].expansion not in (None, tasks[viewer].expansion) for each in gate.tasks) else FALSE
        )

    def _maybe(self, literal: int) -> int:
        return self._logic.both(literal, self._model.assume())

    def _other_index_is_skipped(self, task_id: str) -> int:
        """Whether another index of a mapped task can be skipped, and for another cause than the exact one."""
        task = self._model.tasks[task_id]
        if task.shows is task.ends:
            return FALSE
        is_free = task_id in self._model.loose or task.told_by
        return self._logic.both(task.shows[SKIP], TRUE if is_free else task.runs)

    def _own_skip_in(self, viewer: str, task_id: str) -> int:
        return self._own_skip[task_id][not self._model.share_indexes(viewer, task_id)]

    def _unchosen_in(self, viewer: str, task_id: str) -> int:
        exact = self._logic.both(self._model.tasks[task_id].ends[SKIP], -self._own_skip[task_id][0])
        if self._model.share_indexes(viewer, task_id):
            return exact
        return self._logic.either(exact, self._other_index_is_skipped(task_id))
