"""The questions that tasks have asked people, with their answers."""

from typing import Any, NamedTuple

from sqlalchemy import Row, Select, and_, func, select

from turnout.core.approvals.questions import QuestionRecord
from turnout.core.records import RunRecord
from turnout.core.states import TaskKey, TaskState
from turnout.store import runs as stored_runs
from turnout.store import searches
from turnout.store.db.database import Database
from turnout.store.searches import Condition, Search
from turnout.store.tables import questions, runs, tasks

_row = questions.c
_OF_TASK = ("run", "task_id", "map_index")

# The keys are the names that the REST API uses.
FIELDS = {name: searches.TASK_FIELDS[name] for name in ("dag_id", "run_id", "run_after", "rendered_map_index")} | {
    **{name: _row[name] for name in ("task_id", "map_index", "subject", "body")},
    "ti_id": _row.run,
    "task_display_name": _row.task_id,
    "task_instance_state": tasks.c.state,
    "created_at": _row.asked_at,
    "responded_at": _row.answered_at,
    "response_received": _row.answered_at.is_not(None),
    "responded_by_user_id": _row.answered_by,
    "responded_by_user_name": _row.answered_by,
}
IS_OPEN = Condition("task_instance_state", "in", [TaskState.AWAITING_INPUT])


class Found(NamedTuple):
    run: RunRecord
    asked: QuestionRecord


def put(db: Database, run: int, asked: QuestionRecord) -> None:
    """Adds a question, or its answer."""
    key = {"run": run, "task_id": asked.key.task_id, "map_index": asked.key.map_index, "launch": asked.launch}
    is_it = [_row[name] == value for name, value in key.items()]
    if answer := asked.answer:
        db.execute(
            questions.update().where(*is_it).values(answer=answer, answered_at=answer.at, answered_by=answer.user)
        )
        return
    question = asked.question
    row = {"try_number": asked.try_number, "question": question, "asked_at": asked.asked_at}
    db.execute(questions.delete().where(*is_it))
    db.execute(questions.insert(), key | row | {"subject": question.subject, "body": question.body})


def of_task(db: Database, run: int, key: TaskKey) -> list[QuestionRecord]:
    """Those of all its tries, oldest first."""
    query = select(questions).where(_row.run == run, _row.task_id == key.task_id, _row.map_index == key.map_index)
    return list(map(_record, db.execute(query.order_by(_row.launch))))


def find(db: Database, search: Search) -> list[Found]:
    """Looks at the latest question of each task's current try."""
    unique = [_row.run, _row.task_id, _row.map_index]
    rows = db.execute(searches.paged(_current(search), search, FIELDS, [*unique])).all()
    by_id = {run.id: run for run in stored_runs.where(db, runs.c.id.in_({row.run for row in rows}))}
    return [Found(by_id[row.run], _record(row)) for row in rows if row.run in by_id]


def count(db: Database, search: Search) -> int:
    return int(db.execute(select(func.count()).select_from(_current(search).subquery())).scalar_one())


def _current(search: Search) -> Select[Any]:
    later = questions.alias("later")
    has_later = select(later.c.run).where(
        *(later.c[name] == _row[name] for name in _OF_TASK), later.c.launch > _row.launch
    )
    query = select(questions).join(runs, runs.c.id == _row.run)
    query = query.join(tasks, and_(*(tasks.c[name] == _row[name] for name in (*_OF_TASK, "try_number"))))
    # A task that has been cleared keeps the number of its last try until the next begins.
    is_current = tasks.c.started_at.is_not(None), tasks.c.resumes | (tasks.c.state != TaskState.SCHEDULED)
    return query.where(*is_current, ~has_later.exists(), *searches.criteria(search, FIELDS))


def _record(row: Row[Any]) -> QuestionRecord:
    key = TaskKey(row.task_id, row.map_index)
    return QuestionRecord(key, row.launch, row.try_number, row.question, row.asked_at, row.answer)
