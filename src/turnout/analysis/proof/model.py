"""The final states of a DAG's tasks, as formulas over everything that can vary between runs.

Every real run satisfies the model, so what the model rules out never happens. The reverse does not hold: races are
decided independently, perhaps as no single order of finishing would, and of a mapped task only one index is exact,
while the others are approximated. So a run that the model offers counts only once it has been simulated.

fail_fast and dagrun_timeout are left out: they stop tasks, and never let one run that otherwise could not.
"""

from collections import defaultdict

from turnout.analysis.proof.conditions import ConditionFormulas
from turnout.analysis.proof.decisions import Decision, decision
from turnout.analysis.proof.literals import RunLiterals, TaskLiterals
from turnout.analysis.proof.logic import FALSE, TRUE, Logic
from turnout.analysis.proof.verdicts import ENDINGS, Ruling, States, decides_before, rule_over
from turnout.analysis.subject import Subject
from turnout.core import lengths
from turnout.core.facts import SelfSkip
from turnout.core.gates import Gate, Purpose
from turnout.core.rules import GIVE_UP, RULES, RUN, SKIP, TriggerRule
from turnout.core.states import FAILURES, TaskState


class RunFormula(RunLiterals):
    def __init__(self, logic: Logic, subject: Subject) -> None:
        super().__init__(logic, subject)
        self.decisions: dict[str, Decision] = {}
        self._told: dict[str, dict[str, int]] = defaultdict(dict)
        self._last_target: dict[str, int] = {}
        # For each decider, the deciders that cannot skip a task before it does. Without this, a chain costs n**3.
        self._no_rivals: dict[str, set[str]] = {}
        self.gives_nothing: dict[str, int] = {}
        self._conditions = ConditionFormulas(self)
        for task_id in subject.tasks:
            self._add(task_id)

    def _add(self, task_id: str) -> None:
        logic, spec = self.logic, self.subject.tasks[task_id]
        task = self.tasks[task_id] = TaskLiterals(told_by=self._told.pop(task_id, {}))
        verdict, passed = self._pass_gates(task_id)
        is_settled, passes = FALSE, verdict[RUN]
        if spec.expansion:
            verdict, is_settled = self._expand(spec.expansion, verdict)
        self._race_deciders(task_id, passed, is_settled)
        task.is_forced = logic.any(logic.both(told, -task.escapes[by]) for by, told in task.told_by.items())
        if self.anyone_skips_others:
            task.is_forced = logic.either(task.is_forced, self.assume())
        task.runs = logic.both(verdict[RUN], -task.is_forced)
        self._add_outcome(task_id)
        task.ends = {
            TaskState.SUCCESS: logic.both(task.runs, -task.fails, -task.skips_itself),
            TaskState.FAILED: logic.either(task.fails, verdict.get(TaskState.FAILED, FALSE)),
            TaskState.SKIPPED: logic.either(task.is_forced, verdict[SKIP], task.skips_itself),
            TaskState.UPSTREAM_FAILED: logic.both(verdict[GIVE_UP], -task.is_forced),
        }
        task.shows = self._all_indexes(task_id, verdict) if spec.expansion else task.ends
        if self._conditions.tracks_skips:
            self._conditions.add_skip(task_id, passed, by_map=logic.both(passes, verdict[SKIP]))
        if task_id in self.decisions:
            self._tell_targets(task_id)

    def _pass_gates(self, task_id: str) -> tuple[States, list[tuple[Gate, Ruling, int]]]:
        """The verdict of all gates together, and each gate with its ruling and whether it is reached."""
        logic, task = self.logic, self.tasks[task_id]
        verdict, passed = {RUN: TRUE, SKIP: FALSE, GIVE_UP: FALSE}, []
        for gate in self.subject.gates[task_id]:
            may_race = len(gate.tasks) > 1 or not self.share_indexes(task_id, gate.tasks[0])
            upstream = [self.seen_by(task_id, each) for each in gate.tasks]
            conditions = self._conditions.of(task_id, gate)
            ruling = rule_over(logic, gate.rule, upstream, may_race=may_race, conditions=conditions)
            passed.append((gate, ruling, verdict[RUN]))
            task.contested = logic.either(task.contested, logic.both(verdict[RUN], ruling.contested))
            self.race_outcomes.append(ruling.race_outcome)
            verdict = self._then(verdict, {each: ruling.says(logic, each) for each in verdict})
        return verdict, passed

    def _then(self, first: States, second: States) -> States:
        reached = {each: self.logic.both(first[RUN], literal) for each, literal in second.items()}
        return reached | {each: self.logic.either(first[each], reached[each]) for each in (SKIP, GIVE_UP)}

    def _expand(self, expansion: str, verdict: States) -> tuple[States, int]:
        """Returns the verdict given the map's length, and whether that verdict is reached as soon as the run begins."""
        logic, length = self.logic, self.subject.graph.expansions[expansion]
        sources = list(dict.fromkeys(lengths.sources(length)))
        if not sources:
            count = lengths.evaluate(length, lambda _: 0)
            if 0 < count <= self.subject.max_map_length:
                return verdict, FALSE
            return dict.fromkeys(verdict, FALSE) | {TaskState.FAILED if count else SKIP: TRUE}, TRUE
        # A mapped source counts here only if it never expanded.
        counted = [
            {state: logic.both(literal, unexpanded) for state, literal in self.tasks[source].shows.items()}
            for source in sources
            for unexpanded in [self.assume() if self.subject.tasks[source].expansion else TRUE]
        ]
        ruling = rule_over(logic, TriggerRule.ALL_SUCCESS, counted, may_race=False)
        verdict = self._then(verdict, {each: ruling.says(logic, each) for each in verdict})
        is_empty = self._is_empty(length)
        return self._then(verdict, {RUN: -is_empty, SKIP: is_empty, GIVE_UP: FALSE}), FALSE

    def _is_empty(self, length: lengths.Length) -> int:
        match length:
            case lengths.Fixed(count):
                return FALSE if count else TRUE
            case lengths.OutputOf(source):
                if source not in self.gives_nothing:
                    self.gives_nothing[source] = self.assume()
                return self.logic.either(self.gives_nothing[source], -self.tasks[source].shows[TaskState.SUCCESS])
            case lengths.Combined(how, parts):
                combine = self.logic.all if how in ("sum", "longest") else self.logic.any
                return combine([self._is_empty(part) for part in parts])

    def _race_deciders(self, task_id: str, passed: list[tuple[Gate, Ruling, int]], is_settled: int) -> None:
        """Works out whether the task can start or end before each decider does, since a later skip has no effect."""
        logic, task, position = self.logic, self.tasks[task_id], self.subject.topology.position[task_id]
        above = {by: None for parent in self.subject.tasks[task_id].upstream for by in self.tasks[parent].is_ahead_of}
        for decider in (by for by in above if position <= self._last_target[by]):
            gates_in_time = logic.all(
                logic.either(-reached, self._decides_before(task_id, gate, ruling, decider))
                for gate, ruling, reached in passed
                # A mapped group that has expanded above a task does not make it wait for the sources again.
                if gate.purpose is not Purpose.MAP_SOURCES or self.subject.tasks[task_id].expansion == task_id
            )
            by_itself = logic.either(gates_in_time, is_settled)
            by_others = logic.any(
                logic.both(task.told_by[by], self.tasks[by].is_ahead_of.get(decider, TRUE))
                for by in self.subject.topology.in_order(task.told_by.keys() - self._no_rivals[decider])
            )
            task.is_ahead_of[decider] = TRUE if self.anyone_skips_others else logic.either(by_itself, by_others)
            if task.is_ahead_of[decider] == FALSE:
                self._no_rivals[decider].add(task_id)
            if decider in task.told_by:
                can_escape = logic.both(task.told_by[decider], by_itself)
                task.escapes[decider] = FALSE if can_escape == FALSE else logic.both(can_escape, logic.free())
                self.race_outcomes.append(task.escapes[decider])

    def _decides_before(self, viewer: str, gate: Gate, ruling: Ruling, decider: str) -> int:
        def has_ended(task_id: str) -> int:
            is_out_of_step = not self.share_indexes(viewer, task_id) and self.subject.tasks[task_id].expansion
            if is_out_of_step and (task_id in self.loose or task_id == decider):
                return TRUE
            return self.tasks[task_id].is_ahead_of.get(decider, TRUE)

        ended = [has_ended(task_id) for task_id in gate.tasks]
        upstream = [(self.seen_by(viewer, task_id), each) for task_id, each in zip(gate.tasks, ended, strict=True)]
        has_enough = self._conditions.has_enough(viewer, gate, ended) if RULES[gate.rule].least else None
        return decides_before(self.logic, ruling, upstream, has_enough)

    def _add_outcome(self, task_id: str) -> None:
        logic, task, self_skip = self.logic, self.tasks[task_id], self.subject.about(task_id).self_skip
        wants_skip = {SelfSkip.SHOWN: logic.free, SelfSkip.UNKNOWN: self.assume}.get(self_skip, lambda: FALSE)()
        if task_id in self.subject.deciders:
            self.decisions[task_id] = decision(logic, self.subject, task_id)
        cannot_succeed = task_id in self.decisions and not self.decisions[task_id].picks
        task.skips_itself = logic.both(task.runs, wants_skip)
        task.fails = logic.both(task.runs, -wants_skip, TRUE if cannot_succeed else logic.free())

    def _all_indexes(self, task_id: str, verdict: States) -> States:
        logic, task, expansion = self.logic, self.tasks[task_id], self.subject.tasks[task_id].expansion
        assert expansion is not None
        if self.subject.graph.expansions[expansion] == lengths.Fixed(1):
            return task.ends
        is_steered = any(self.subject.tasks[by].expansion for by in task.told_by)
        if is_steered or any(self.share_indexes(task_id, each) for each in self.subject.tasks[task_id].upstream):
            self.loose.add(task_id)
            others = dict.fromkeys(ENDINGS, TRUE)
        else:
            # The indexes pass the same gates, and differ only in what their code does and in who starts in time.
            may_skip = self.subject.about(task_id).self_skip is not SelfSkip.NO or self.anyone_skips_others
            others = dict.fromkeys([TaskState.SUCCESS, TaskState.FAILED], task.runs) | {
                TaskState.SKIPPED: logic.both(task.runs, logic.any([TRUE] if may_skip else task.told_by.values())),
                TaskState.UPSTREAM_FAILED: FALSE,
            }
        return {state: logic.either(task.ends[state], logic.both(others[state], self.assume())) for state in ENDINGS}

    def _tell_targets(self, decider: str) -> None:
        logic, task, skips = self.logic, self.tasks[decider], self.decisions[decider].skips
        for target, is_skipped in skips.items():
            told = logic.both(task.ends[TaskState.SUCCESS], is_skipped)
            if self.subject.tasks[decider].expansion and not self.share_indexes(decider, target):
                # The two are mapped over different things, so any index of the decider, or none, may be the one.
                told = logic.either(logic.both(told, -self.assume()), self.assume())
            self._told[target][decider] = told
        if skips:
            self._last_target[decider] = max(map(self.subject.topology.position.__getitem__, skips))
            task.is_ahead_of[decider] = FALSE
            self._no_rivals[decider] = {decider, *self._binding_short_circuits(decider)}

    def _binding_short_circuits(self, decider: str) -> list[str]:
        """The short circuits that skip nothing in any run in which the decider decides, as they would skip it too."""
        subject, escapes = self.subject, self.tasks[decider].escapes
        if subject.tasks[decider].expansion:
            return []
        binding = (by for by in escapes if escapes[by] == FALSE)
        return [by for by in binding if by not in subject.branches and not subject.tasks[by].expansion]

    def failure_in(self, states: States) -> int:
        return self.logic.any(states[state] for state in FAILURES)
