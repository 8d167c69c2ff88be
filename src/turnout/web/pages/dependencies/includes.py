"""The data of `dependencies/of_run.html` and `of_task.html`, which the pages of a run and of a task include."""

from typing import NamedTuple

from fastapi import Request

from turnout.analysis.why.explanation import Mention, Sentence
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey
from turnout.operations.dependencies import of_runs, task_links
from turnout.store.db.database import Database
from turnout.web.pages import live


class OfTask(NamedTuple):
    sentences: list[Sentence]
    extra_links: dict[str, str | None]


def of_run(request: Request, db: Database, run: RunRecord, task_id: str | None) -> list[Sentence]:
    """With a task selected, only what concerns that."""
    return _followed(request, of_runs.of_tasks(db, run, [task_id]) if task_id else of_runs.of_run(db, run))


def of_task(request: Request, db: Database, run: RunRecord, task: TaskKey) -> OfTask:
    sentences = _followed(request, of_runs.of_tasks(db, run, [task.task_id], task.map_index))
    return OfTask(sentences, task_links.extra_links(db, run, task))


def _followed(request: Request, sentences: list[Sentence]) -> list[Sentence]:
    """The sentences give the states of other DAGs' runs, so the page must change with those."""
    named = (part.dag_id for each in sentences for part in each.parts if isinstance(part, Mention))
    live.follow_dags(request, [dag_id for dag_id in named if dag_id])
    return sentences
