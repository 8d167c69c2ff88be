"""The result of a simulated or real run."""

from collections.abc import Mapping
from typing import Any

from turnout.core.errors import UserError
from turnout.runner.ipc.script_protocol import EndedRun, Explain
from turnout.runner.script import server_connection


class Result:
    """Tasks are named by their id or, once a mapped task has expanded, as `id[index]`."""

    def __init__(self, evidence: EndedRun, values: Mapping[str, Any]) -> None:
        self._evidence = evidence
        # This is "success" or "failed".
        self.state: str = evidence.state.value
        self.states: dict[str, str] = {name: state.value for name, state in evidence.states.items()}
        # The tasks' return values. A simulation has none.
        self.values: dict[str, Any] = dict(values)

    def why(self, task: str | None = None) -> str:
        """Returns what `turnout why` would say about the task or, with no task, about the run."""
        try:
            return str(server_connection.call(Explain(self._evidence, task)))
        except UserError as error:
            raise ValueError(str(error)) from None

    def __repr__(self) -> str:
        return f"<Result {self.state}: {self.states}>"
