"""Random DAGs with branches, and all their runs: every outcome of every task, in every order, through the real core."""

import itertools
import random

from msgspec.structs import replace
from random_dags import random_graph

from turnout.analysis.subject import Subject
from turnout.core import events, reasons, skips
from turnout.core.facts import Branch, DagFacts, Input, Returned, SelfSkip, ShortCircuit, TaskFacts
from turnout.core.graph import Role
from turnout.core.machine.run import RunStateMachine
from turnout.core.states import TaskState
from turnout.core.topology import Topology


def random_subject(seed, sizes, **features):
    rng = random.Random(seed)
    graph = random_graph(rng, rng.choice(sizes), **features)
    topology = Topology(graph)
    facts = {task.task_id: _random_facts(rng, topology, task) for task in graph.tasks}
    return Subject(graph, DagFacts(dag_id=graph.dag_id, tasks=facts))


def _random_facts(rng, topology, task):
    if task.noop:
        return TaskFacts(self_skip=SelfSkip.NO)
    children, decides = topology.downstream[task.task_id], None
    if children and task.role is Role.WORK and (luck := rng.random()) < 0.55:
        if luck < 0.12:
            decides = ShortCircuit(rng.random() < 0.6, rng.choice([(True, False)] * 5 + [(False,), (True,)]))
        else:
            results = {
                tuple(rng.sample(children, min(len(children), rng.choice([1, 1, 1, 1, 2, 0])))) for _ in range(3)
            }
            results |= {("nowhere",)} if rng.random() < 0.05 else set()
            decides = Branch(tuple(map(Returned, sorted(results))), is_complete=rng.random() < 0.8)
    return TaskFacts(
        self_skip=rng.choice([SelfSkip.NO] * 6 + [SelfSkip.SHOWN, SelfSkip.UNKNOWN]),
        decides=decides,
        inputs=tuple(Input(parent) for parent in task.upstream if rng.random() < 0.3),
    )


def outcomes_of(subject, task_id):
    topology, facts = subject.topology, subject.about(task_id)
    counts = [0] if task_id not in topology.map_sources else [0, 1] if topology.tasks[task_id].expansion else [0, 1, 2]
    found = [
        events.Succeeded(reason, items) for reason in _successes(topology, task_id, facts.decides) for items in counts
    ]
    if facts.self_skip is not SelfSkip.NO:
        found.append(events.Skipped(reasons.SkippedItself("")))
    return [*found, events.Failed(reasons.Died(1), may_retry=False)]


def _successes(topology, task_id, decides):
    if decides is None:
        return [reasons.Completed()]
    if isinstance(decides, ShortCircuit):
        cut = skips.cut_off(topology, task_id, all_descendants=decides.all_descendants)
        return [
            reasons.Completed() if passes else reasons.Decided("short_circuit", "", cut)
            for passes in decides.conditions
        ]
    children = topology.downstream[task_id]
    if decides.is_complete:
        choices = [result.names for result in decides.results if set(result.names) <= set(children)]
    else:
        choices = [each for size in range(len(children) + 1) for each in itertools.combinations(children, size)]
    return [
        reasons.Decided("branch", "", each) for each in {skips.unchosen(topology, task_id, each) for each in choices}
    ]


def positions(subject):
    """Each state that a run can be in."""
    # Any task can fail, even an empty one, which a user may mark.
    topology = Topology(replace(subject.graph, tasks=tuple(replace(task, noop=False) for task in subject.graph.tasks)))
    outcomes = {task_id: outcomes_of(subject, task_id) for task_id in subject.tasks}
    seen, paths = set(), [(events.Begin(),)]
    while paths:
        path, run = paths.pop(), RunStateMachine(topology)
        for event in path:
            run.apply(event, 0.0)
        position = tuple(
            (each.key, each.state, each.try_number > 0, each.items, getattr(each.reason, "skips", ()))
            for each in run.table
        )
        if position in seen:
            continue
        seen.add(position)
        yield run
        for each in run.table:
            if each.state is TaskState.SCHEDULED:
                paths.append((*path, events.Admit(each.key)))
            elif each.state is TaskState.RUNNING:
                paths += [(*path, events.Ended(each.key, each.launch, end)) for end in outcomes[each.task_id]]


def tasks_that_can_run(subject):
    can_run = set()
    for run in positions(subject):
        can_run.update(each.task_id for each in run.table if each.state is TaskState.RUNNING)
        if len(can_run) == len(subject.tasks):
            break
    return can_run
