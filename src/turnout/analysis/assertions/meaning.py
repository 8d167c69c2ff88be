"""What a statement means, once for the prover's formulas and for a simulated run.

A mapped task stands for one of its indexes, and tasks of one mapped group for the same one.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from turnout.analysis.proof.logic import FALSE, TRUE
from turnout.analysis.proof.prover import Prover
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.core.errors import UserError, did_you_mean
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Role
from turnout.core.rules import TriggerRule
from turnout.core.states import UNMAPPED, RunState, TaskState
from turnout.runner.ipc.statements import Fact, Joined, Not, Statement, Verb, facts_in

T = TypeVar("T")

_STATES: dict[Verb, TaskState] = {
    "succeeds": TaskState.SUCCESS,
    "fails": TaskState.FAILED,
    "skipped": TaskState.SKIPPED,
}


class _Truths(NamedTuple, Generic[T]):
    """Literals or booleans: how they combine, and which of them say what has happened."""

    all: Callable[[Iterable[T]], T]
    negated: Callable[[T], T]
    of_task: Callable[[Verb, str], T]
    run_succeeds: T

    def any(self, parts: Iterable[T]) -> T:
        return self.negated(self.all(map(self.negated, parts)))


def tasks_named(subject: Subject, name: str) -> list[str]:
    if found := subject.tasks_named(name):
        return found
    groups = [each.group_id for each in subject.graph.groups]
    if name.partition("[")[0] in subject.tasks:
        raise UserError(f"A rule is proved for every index of a mapped task, so leave the index out of {name!r}.")
    raise UserError(f"{subject.graph.dag_id} has no task {name!r}.{did_you_mean(name, [*subject.tasks, *groups])}")


def tasks_in(subject: Subject, statement: Statement) -> list[str]:
    names = (fact.name for fact in facts_in(statement) if fact.name is not None)
    return list(dict.fromkeys(task_id for name in names for task_id in tasks_named(subject, name)))


def _evaluate(subject: Subject, statement: Statement, truths: _Truths[T]) -> T:
    match statement:
        case Not(inner):
            return truths.negated(_evaluate(subject, inner, truths))
        case Joined(operator, left, right):
            sides = [_evaluate(subject, each, truths) for each in (left, right)]
            return truths.all(sides) if operator == "&" else truths.any(sides)
        case Fact(verb, None):
            return truths.run_succeeds if verb == "succeeds" else truths.negated(truths.run_succeeds)
    assert statement.name is not None
    verb, tasks = statement.verb, tasks_named(subject, statement.name)
    each = [truths.of_task(verb, task_id) for task_id in tasks]
    if verb == "succeeds":
        # A group with a branch in it always has skipped tasks.
        ended_well = (truths.any([truths.of_task(verb, one), truths.of_task("skipped", one)]) for one in tasks)
        return truths.all([truths.any(each), *ended_well])
    return truths.all(each) if verb == "skipped" else truths.any(each)


def holds_in(run: Simulation, statement: Statement) -> bool:
    """Whether it holds for some index."""
    subject = run.subject
    instances = {
        task_id: {each.map_index: each for each in run.of(task_id)} for task_id in tasks_in(subject, statement)
    }
    # Indexes that ended alike need only one look, or two maps would cost the product of their lengths.
    ways: dict[str | None, list[dict[str, TaskInstanceRecord]]] = {}
    for expansion in {subject.tasks[task_id].expansion for task_id in instances}:
        members = {
            task_id: each for task_id, each in instances.items() if subject.tasks[task_id].expansion == expansion
        }
        indexes = {index for each in members.values() for index in each} - {UNMAPPED} or {UNMAPPED}
        rows = ({task_id: each.get(index) or each[UNMAPPED] for task_id, each in members.items()} for index in indexes)
        ways[expansion] = list(
            {tuple((one.state, one.try_number) for one in row.values()): row for row in rows}.values()
        )

    def holds(chosen: Mapping[str, TaskInstanceRecord]) -> bool:
        def of_task(verb: Verb, task_id: str) -> bool:
            return chosen[task_id].try_number > 0 if verb == "runs" else chosen[task_id].state is _STATES[verb]

        return _evaluate(
            subject, statement, _Truths(all, lambda each: not each, of_task, run.state is RunState.SUCCESS)
        )

    combinations = itertools.product(*ways.values())
    return any(holds({task_id: each for row in rows for task_id, each in row.items()}) for rows in combinations)


class Formulas:
    """The prover leaves out fail_fast, which lets no task run that otherwise could not. A rule must allow for it."""

    def __init__(self, prover: Prover, about: Iterable[str]) -> None:
        self._prover, self._logic, self._subject = prover, prover.logic, prover.subject
        topology = prover.subject.topology
        halting = prover.tasks.keys() - topology.optional if prover.subject.graph.fail_fast else set()
        self._halts = {each: prover.tasks[each].shows[TaskState.FAILED] for each in topology.in_order(halting)}
        # Whether fail_fast has stopped the task, and whether that was before it began.
        self._stopped: dict[str, tuple[int, int]] = {}
        for task_id in topology.in_order(topology.ancestors(about).union(about)) if halting else ():
            self._stopped[task_id] = self._stop(task_id)

    def of(self, statement: Statement) -> int:
        run_succeeds = self._logic.both(self._prover.run_succeeds, -self._logic.any(self._halts.values()))
        truths = _Truths(self._logic.all, lambda literal: -literal, self._of_task, run_succeeds)
        return _evaluate(self._subject, statement, truths)

    def _of_task(self, verb: Verb, task_id: str) -> int:
        logic, task = self._logic, self._prover.tasks[task_id]
        is_stopped, is_early = self._stopped.get(task_id, (FALSE, FALSE))
        runs = logic.both(task.runs, -is_early)
        if verb == "runs":
            return runs
        if_stopped = {"succeeds": FALSE, "fails": runs, "skipped": -runs}[verb]
        return logic.either(logic.both(is_stopped, if_stopped), logic.both(-is_stopped, task.ends[_STATES[verb]]))

    def _stop(self, task_id: str) -> tuple[int, int]:
        logic, spec, tasks = self._logic, self._subject.tasks[task_id], self._prover.tasks
        if spec.role is Role.TEARDOWN:
            setups = (each for each in spec.upstream if self._subject.tasks[each].role is Role.SETUP)
            is_stopped = logic.both(logic.any(self._stopped[each][0] for each in setups), logic.free())
            return is_stopped, is_stopped
        later = self._subject.topology.descendants([task_id]) | ({task_id} if not spec.expansion else set())
        by_others = logic.any(halts for each, halts in self._halts.items() if each not in later)
        waits = TRUE if spec.rule is TriggerRule.ALL_SUCCESS else FALSE
        above = (
            logic.either(self._stopped[each][0], tasks[each].fails if each in self._halts else FALSE)
            for each in spec.required
        )
        is_blocked = logic.both(waits, logic.any(above))
        is_stopped = logic.either(is_blocked, logic.both(by_others, logic.free()))
        return is_stopped, logic.either(is_blocked, logic.both(is_stopped, logic.free()))
