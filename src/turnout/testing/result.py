"""The result of a simulated or real run."""

from collections.abc import Mapping
from typing import Any

from turnout.analysis.scenario import key_of
from turnout.analysis.why import tracing
from turnout.analysis.why.evidence import Evidence
from turnout.core.errors import did_you_mean
from turnout.core.states import UNMAPPED


class Result:
    """Tasks are named by their id or, once a mapped task has expanded, as `id[index]`."""

    def __init__(self, evidence: Evidence, values: Mapping[str, Any]) -> None:
        self._evidence = evidence
        # This is "success" or "failed".
        self.state: str = evidence.state.value
        self.states: dict[str, str] = {str(each.key): each.state.value for each in evidence.table}
        # The tasks' return values. A simulation has none.
        self.values: dict[str, Any] = dict(values)

    def why(self, task: str | None = None) -> str:
        """Returns what `turnout why` would say about the task or, with no task, about the run."""
        if task is None:
            return str(tracing.of_run(self._evidence))
        task_id, index = key_of(task)
        instances = self._evidence.of(task_id) if task_id in self._evidence.topology.tasks else []
        if not (matching := [each for each in instances if index in (UNMAPPED, each.map_index)]):
            raise ValueError(f"The run has no task {task!r}.{did_you_mean(task, self.states)}")
        return str(tracing.of_tasks(self._evidence, matching))

    def __repr__(self) -> str:
        return f"<Result {self.state}: {self.states}>"
