"""For `turnout.testing`: simulating a run or reading a real one, and explaining either."""

from turnout.analysis import outcomes
from turnout.analysis.scenario import Scenario, as_decided, key_of
from turnout.analysis.simulation import Simulation
from turnout.analysis.subject import Subject
from turnout.analysis.why import tracing
from turnout.analysis.why.evidence import Evidence
from turnout.core.errors import UserError, did_you_mean
from turnout.core.events import Change
from turnout.core.states import UNMAPPED, RunState, TaskState
from turnout.core.topology import Topology
from turnout.operations.runs.stored_evidence import evidence_of
from turnout.runner.ipc.script_protocol import EndedRun, Explain, ReadRun, Simulate
from turnout.store import xcoms
from turnout.store.db.database import Database


def handle(request: Simulate | ReadRun | Explain) -> object:
    if isinstance(request, Explain):
        return _explain(request.run, request.task)
    if isinstance(request, Simulate):
        return _simulate(request)
    with Database() as db:
        returned = {str(key): value for key, value in xcoms.return_values(db, request.run.id).items()}
        return _as_data(evidence_of(db, request.run)), returned


def _simulate(request: Simulate) -> EndedRun:
    subject = Subject(request.graph, request.facts)
    choose = {name: as_decided(subject, name, choice) for name, choice in request.choose.items()}
    scenario = Scenario(choose, request.fail, request.skip, request.slow, request.items)
    scenario.validate(subject)
    simulation = Simulation(subject, scenario)
    simulation.require_named_indexes()
    return _as_data(outcomes.evidence_of(simulation))


def _as_data(run: Evidence) -> EndedRun:
    states = {str(each.key): each.state for each in run.table}
    instances = list(run.instances)
    history = [(each.key, each.try_number, each.state.value, each.reason, each.at) for each in run.history]
    return EndedRun(run.topology.graph, run.name, run.state, run.reason, instances, history, run.file, states)


def _explain(run: EndedRun, task: str | None) -> str:
    history = [
        Change(key, try_number, TaskState(state) if key else RunState(state), reason, at)
        for key, try_number, state, reason, at in run.history
    ]
    evidence = Evidence(Topology(run.graph), run.name, run.state, run.reason, run.instances, history, run.file)
    if task is None:
        return str(tracing.of_run(evidence))
    if evidence.in_group(task):
        return str(tracing.of_group(evidence, task))
    task_id, index = key_of(task)
    instances = evidence.of(task_id) if task_id in evidence.topology.tasks else []
    if not (matching := [each for each in instances if index in (UNMAPPED, each.map_index)]):
        raise UserError(f"The run has no task {task!r}.{did_you_mean(task, run.states)}")
    return str(tracing.of_tasks(evidence, matching))
