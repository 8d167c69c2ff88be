"""The callbacks that are running. They hold no slot, so each DAG has a limit of its own for them."""

import math
import time
from collections.abc import Iterator

from turnout.core.graph import Graph
from turnout.core.problems import Problem
from turnout.executors.base import Attempt

_SLOW_SECONDS = 10.0


class CallbackLimit:
    """A DAG may run as many callbacks as tasks. At that limit it starts no more of either."""

    def __init__(self, parallelism: int) -> None:
        self._parallelism = parallelism
        # By DAG: its graph, and when each of its callbacks began, oldest first.
        self._running: dict[str, tuple[Graph, dict[Attempt, float]]] = {}

    def add(self, graph: Graph, attempt: Attempt) -> None:
        self._running.setdefault(graph.dag_id, (graph, {}))[1][attempt] = time.monotonic()

    def discard(self, dag_id: str, attempt: Attempt) -> None:
        if (found := self._running.get(dag_id)) and found[1].pop(attempt, None) and not found[1]:
            del self._running[dag_id]

    def is_reached(self, graph: Graph) -> bool:
        found = self._running.get(graph.dag_id)
        return found is not None and len(found[1]) >= min(graph.max_active_tasks, self._parallelism or math.inf)

    def problems(self, slow_before: float) -> Iterator[Problem]:
        for dag_id, (graph, running) in self._running.items():
            oldest, began = next(iter(running.items()))
            whose = f"the callback of {oldest.key}" if oldest.key else "the callback of a run"
            if self.is_reached(graph) and began < slow_before:
                yield Problem(dag_id, "callback", f"the DAG has all the callbacks running that it may, {whose} longest")
            elif began < time.monotonic() - _SLOW_SECONDS:
                yield Problem(dag_id, "callback", f"{whose} has been running for over {_SLOW_SECONDS:g} s")
