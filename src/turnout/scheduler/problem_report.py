"""Storing what holds DAGs up, so that `why` and the health check can name it."""

import time
from collections.abc import Iterator

from turnout.control import owners
from turnout.core.problems import Problem
from turnout.scheduler.engine import Engine
from turnout.scheduler.run_creator import RunCreator
from turnout.store import dags, problems

PERIOD_SECONDS = 1.0
# An import or a timetable that takes longer is a problem.
_SLOW_SECONDS = 2.0


class ProblemReport:
    def __init__(self, engine: Engine, creator: RunCreator) -> None:
        self._context, self._engine, self._creator = engine.context, engine, creator
        self._stored: set[Problem] = set()

    def update(self) -> None:
        if (found := set(self._find())) != self._stored:
            problems.replace(self._context.db, self._context.owner, found, owners.is_alive)
            for problem in sorted(found - self._stored):
                # The others are logged where they happen, or pass by themselves.
                if problem.kind in ("trigger", "callback", "queue", "hook"):
                    self._context.on_trouble(f"{problem.dag_id}: {problem.message}")
            self._stored = found

    def _find(self) -> Iterator[Problem]:
        context, slow_before = self._context, time.monotonic() - _SLOW_SECONDS
        for path in {each.file.path for each in context.dag_processes.importing if each.asked_at < slow_before}:
            for dag_id in dags.ids_in_file(context.db, path):
                yield Problem(dag_id, "import", f"its file is still being imported: {path}")
        yield from self._creator.problems(slow_before)
        yield from context.triggers.problems()
        yield from context.callbacks.problems(slow_before)
        for executor in context.executors:
            yield from executor.problems()
        for run in self._engine.runs.values():
            yield from run.problems(slow_before)
