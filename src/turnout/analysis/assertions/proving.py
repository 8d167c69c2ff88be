"""Whether any run of a DAG makes a statement true."""

from contextlib import closing
from typing import NamedTuple

from turnout.analysis import counterexamples
from turnout.analysis.assertions import meaning
from turnout.analysis.proof.logic import Logic
from turnout.analysis.proof.prover import Prover
from turnout.analysis.scenario import Scenario
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.runner.ipc.statements import Statement, facts_in

_MOST_SUSPECTS = 12


class Example(NamedTuple):
    scenario: Scenario
    # If not, the prover could not rule the scenario out, and no simulation of it has shown the statement.
    is_shown: bool


def example_of(subject: Subject, statement: Statement) -> Example | None:
    """The smallest run in which the statement is true. None proves that there is no such run."""
    named = meaning.tasks_in(subject, statement)
    is_of_all = subject.graph.fail_fast or any(fact.name is None for fact in facts_in(statement))
    relevant = set(subject.tasks) if is_of_all else subject.topology.ancestors(named).union(named)

    def shows(scenario: Scenario) -> bool:
        run = Simulation(subject, scenario)
        return all(map(run.has, (*scenario.fail, *scenario.skip))) and meaning.holds_in(run, statement)

    first = None
    with closing(Logic()) as logic:
        prover = Prover(logic, subject)
        needed = [meaning.Formulas(prover, named).of(statement)]
        inputs = _inputs(prover, relevant)
        for _ in range(_MOST_SUSPECTS):
            if not (run := counterexamples.smallest(logic, [prover], needed)):
                break
            suspect = counterexamples.scenario_in(prover, run)
            tried = counterexamples.variants(subject, suspect, () if is_of_all else named)
            if scenario := next(filter(shows, tried), None):
                return Example(counterexamples.reduced([subject], scenario, shows), True)
            first = first or suspect
            needed.append(logic.any(-each if run[each] else each for each in inputs))
    if not first:
        return None
    choose = {decider: choice for decider, choice in first.choose.items() if decider in relevant}
    return Example(Scenario(choose, first.fail, first.skip, items=first.items), False)


def is_ruled_out(subject: Subject, statement: Statement) -> bool:
    with closing(Logic()) as logic:
        formulas = meaning.Formulas(Prover(logic, subject), meaning.tasks_in(subject, statement))
        return not logic.possible([formulas.of(statement)])


def _inputs(prover: Prover, task_ids: set[str]) -> list[int]:
    """The literals that tell one scenario from another."""
    found: list[int] = []
    for task_id in prover.subject.topology.in_order(task_ids):
        task = prover.tasks[task_id]
        found += [task.fails, task.skips_itself, *(task.shows.values() if task.shows is not task.ends else ())]
        if made := prover.model.decisions.get(task_id):
            found += [prover.logic.both(prover.succeeds(task_id), each) for each in made.skips.values()]
    return [*found, *prover.model.gives_nothing.values()]
