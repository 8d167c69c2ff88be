"""The data of `dependencies/of_run.html` and `of_task.html`, which the pages of a run and of a task include."""

from typing import NamedTuple

from turnout.analysis.why.explanation import Sentence
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey
from turnout.operations.dependencies import of_runs, task_links
from turnout.store.db.database import Database


class OfTask(NamedTuple):
    sentences: list[Sentence]
    extra_links: dict[str, str | None]


def of_run(db: Database, run: RunRecord, task_id: str | None) -> list[Sentence]:
    """With a task selected, only what concerns that."""
    return of_runs.of_tasks(db, run, [task_id]) if task_id else of_runs.of_run(db, run)


def of_task(db: Database, run: RunRecord, task: TaskKey) -> OfTask:
    return OfTask(of_runs.of_tasks(db, run, [task.task_id], task.map_index), task_links.extra_links(db, run, task))
