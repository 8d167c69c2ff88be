"""Why a try ended as it did, for its callback. It needs nothing of the run, so its cost does not grow with the DAG."""

from turnout.analysis.why import sentences
from turnout.analysis.why.evidence import Evidence
from turnout.analysis.why.explanation import Cause, Explanation
from turnout.core.events import TaskInstanceRecord
from turnout.core.graph import Graph, Location, TaskSpec
from turnout.core.states import RunState
from turnout.core.topology import Topology


def explain(instance: TaskInstanceRecord, defined_at: Location | None, code: str | None) -> Explanation:
    """`code` is the line that raised."""
    graph = Graph(dag_id="", tasks=(TaskSpec(task_id=instance.task_id, defined_at=defined_at),))
    said = sentences.describe(Evidence(Topology(graph), "", RunState.RUNNING, None, [instance]), instance)
    return Explanation((Cause(said.about([instance]), (instance.key,), said.state, True, said.where, code),))
