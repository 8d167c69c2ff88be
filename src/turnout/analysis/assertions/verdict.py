"""Judges one rule of a team's, and words what is wrong if it does not hold."""

import textwrap
from collections.abc import Callable
from dataclasses import replace

from turnout.analysis import counterexamples, outcomes
from turnout.analysis.assertions import meaning, proving
from turnout.analysis.scenario import Scenario
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.analysis.why import sentences, tracing
from turnout.analysis.wording import did
from turnout.core.errors import listing
from turnout.core.states import TaskState
from turnout.runner.ipc.statements import Statement, facts_in


def objection(
    subject: Subject, statement: Statement, given: Statement | None, command: Callable[[Scenario], str], *, always: bool
) -> str | None:
    """None if the statement is proved to hold in every run in which `given` does or, without `always`, in none."""
    rule = f"{'always' if always else 'never'}({statement!r}{'' if given is None else f', given={given!r}'})"
    dag_id, breach = subject.graph.dag_id, ~statement if always else statement
    breach = breach if given is None else breach & given
    if not (example := proving.example_of(subject, breach)):
        if given is not None and proving.is_ruled_out(subject, given):
            return f"{rule} says nothing about {dag_id}: {given!r} is true in no run."
        return None
    scenario, when = example.scenario, counterexamples.when(subject, example.scenario)
    if example.is_shown:
        lines = [f"{rule} is broken in {dag_id} {when}.", textwrap.indent(_explained(subject, scenario, breach), "  ")]
    else:
        lines = [
            f"{rule} cannot be proved of {dag_id}, although no simulated run breaks it.",
            f"  It may break {when}, {_doubt(subject)}. A narrower `given` may settle it.",
        ]
    if guesses := counterexamples.guesses(subject, scenario):
        lines.append(f"This allows for what the code does not show: {listing(guesses)}. Rule that out with `given`.")
    return "\n".join([*lines, f"{'See it' if example.is_shown else 'Start from'}: {command(scenario)}"])


def _explained(subject: Subject, scenario: Scenario, breach: Statement) -> str:
    evidence = outcomes.evidence_of(Simulation(subject, scenario))
    lines = [sentences.of_run(evidence)] * any(fact.name is None for fact in facts_in(breach))
    named = [each for task_id in meaning.tasks_in(subject, breach) for each in evidence.of(task_id)]
    to_explain = {each.key: each for each in named if each.state is not TaskState.SUCCESS}
    for task_id in dict.fromkeys(each.task_id for each in named if each.state is TaskState.SUCCESS):
        spec = subject.tasks[task_id]
        above = [
            each for parent in spec.upstream for each in evidence.of(parent) if each.state is not TaskState.SUCCESS
        ]
        ended = listing([f"{each.key} {did(each.state, 1)}" for each in above])
        lines.append(
            f"{task_id} ran: its rule {spec.rule} let it, although {ended}." if above else f"{task_id} succeeded."
        )
        to_explain |= {each.key: each for each in above}
    if to_explain:
        # A fix there is for making a task run, which may be the opposite of what the rule wants.
        lines.append(str(replace(tracing.of_tasks(evidence, list(to_explain.values())), fixes=())))
    return "\n".join(lines)


def _doubt(subject: Subject) -> str:
    if skippers := [task_id for task_id in subject.tasks if subject.about(task_id).skips_others]:
        return f"since {listing(skippers)} may skip any task"
    return "if tasks end in another order" + ", or indexes end differently" * bool(subject.graph.expansions)
