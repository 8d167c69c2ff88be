"""`turnout why` and its routes: finds the run that a question is about, and answers it even if there is none."""

from dataclasses import dataclass
from typing import NamedTuple

from turnout.analysis.timing.report import LatenessReport
from turnout.analysis.why.explanation import Explanation
from turnout.control.run_request import parse_date
from turnout.core.errors import NotFound, UserError
from turnout.core.records import RunRecord
from turnout.operations.dags import lookup, stored
from turnout.operations.dependencies import due_dates
from turnout.operations.runs import explain, lateness
from turnout.store import dags, runs
from turnout.store.db.database import Database

_SCHEDULED = "scheduled__"


@dataclass(frozen=True)
class Question:
    dag_id: str
    # A task or a task group.
    task_id: str | None = None
    # A run id or a logical date. Without one, it is about the latest run.
    run: str | None = None
    map_index: int | None = None
    about_next_run: bool = False
    about_lateness: bool = False


class Answer(NamedTuple):
    question: Question
    run: RunRecord | None
    found: Explanation | LatenessReport

    def as_data(self) -> dict[str, object]:
        names = {"dag_id": self.question.dag_id, "run_id": self.run and self.run.run_id}
        return names | {"task_id": self.question.task_id} | self.found.as_data()


def answer(db: Database, question: Question) -> Answer:
    dag_id, task_id, name = question.dag_id, question.task_id, question.run
    if question.map_index is not None and task_id is None:
        raise UserError("A map index needs a task.")
    if question.about_next_run and (name is not None or question.about_lateness):
        raise UserError("The next run has no id and has taken no time yet. Ask about it, or about a run that exists.")
    run = runs.latest(db, dag_id) if name is None else lookup.run_named(db, dag_id, name)
    if question.about_next_run or not run:
        return Answer(question, None, _no_run(db, question))
    if question.about_lateness:
        return Answer(question, run, lateness.report(db, run, task_id, question.map_index))
    is_open = name is None and task_id is None
    return Answer(question, run, explain.explain(db, run, task_id, question.map_index, with_next_run=is_open))


def _no_run(db: Database, question: Question) -> Explanation:
    dag_id, name = question.dag_id, question.run
    graph = stored.version(db, dag_id).graph
    if question.task_id is not None:
        stored.task_or_group(graph, question.task_id)
    date = None if name is None else _date_in(db, dag_id, name, graph.dialect)
    if date is not None and (taken := runs.find(db, dag_id, at=date, limit=1)):
        raise NotFound(f"{dag_id} has no run {name!r}. Its run at that logical date is {taken[0].run_id}.")
    # An id that names no date is most likely a slip, and a run that does not exist has no times to report.
    if (name is not None and date is None) or question.about_lateness:
        raise NotFound(f"{lookup.no_such_run(db, dag_id, name or '')}\n{explain.no_run(db, dag_id, date)}")
    return explain.no_run(db, dag_id, date)


def _date_in(db: Database, dag_id: str, name: str, dialect: int) -> float | None:
    try:
        date = parse_date(name.removeprefix(_SCHEDULED)).timestamp()
    except UserError:
        return None
    dag = dags.get(db, dag_id) if name.startswith(_SCHEDULED) and dialect == 3 else None
    return due_dates.logical_date_at(dag, date) if dag else date
