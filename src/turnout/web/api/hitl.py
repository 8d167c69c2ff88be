"""The questions that tasks ask people, which Airflow calls human-in-the-loop details."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Query
from msgspec import structs
from pydantic import BaseModel, Field

from turnout.core.approvals.questions import QuestionRecord
from turnout.core.errors import Conflict
from turnout.core.events import TaskInstanceRecord
from turnout.core.records import RunRecord, date_of
from turnout.operations.dags import stored
from turnout.operations.runs import questions, tries
from turnout.store import changes, runs
from turnout.store.searches import Condition, Search
from turnout.store.task_data import questions as stored_questions
from turnout.web import values
from turnout.web.api import filters
from turnout.web.api.common import EVERY, RUN, TASK, Body, Index, Moment, NumberInPath, Paging, Pattern, router_for
from turnout.web.api.schemas import Serializer, TaskInstance
from turnout.web.app_state import Db
from turnout.web.auth.access import AsUser

router = router_for("Human in the loop")

_DETAIL = f"{TASK}/{{map_index}}/hitlDetails"


class HITLUser(BaseModel):
    id: str
    name: str


class HITLDetail(BaseModel):
    subject: str
    body: str | None
    options: list[str]
    defaults: list[str] | None
    multiple: bool
    params: dict[str, Any]
    assigned_users: list[HITLUser]
    created_at: datetime
    response_received: bool
    responded_at: datetime | None
    responded_by_user: HITLUser | None = Field(description="Null if the defaults were taken at the timeout.")
    chosen_options: list[str] | None
    params_input: dict[str, Any]
    task_instance: TaskInstance


class HITLDetails(BaseModel):
    hitl_details: list[HITLDetail]
    total_entries: int


class HITLAnswer(Body):
    chosen_options: list[str] = Field(min_length=1, max_length=10_000)
    params_input: dict[str, Any] | None = Field(None, description="A param that it lacks has its default.")
    request_created_at: Moment | None = Field(None, description="If the task has asked anew since, gives 409.")


class HITLDetailResponse(BaseModel):
    responded_by: HITLUser
    responded_at: datetime
    chosen_options: list[str]
    params_input: dict[str, Any]


@filters.adding(patterns=["dag_id", "task_id"], dates=["created_at"])
class HITLFilters(Paging, filters.Bounded):
    task_id: str | None = None
    map_index: Index | None = None
    state: list[str] = Field([], max_length=100, description="The task's. An open question has `awaiting_input`.")
    response_received: bool | None = None
    responded_by_user_id: list[str] = Field([], max_length=100)
    responded_by_user_name: list[str] = Field([], max_length=100)
    subject_search: Pattern = None
    body_search: Pattern = None

    def conditions(self) -> list[Condition]:
        single = {"map_index": self.map_index, "response_received": self.response_received}
        searched = {"subject": self.subject_search, "body": self.body_search}
        return [
            *self.bounds(),
            *filters.patterns(self, dag_id="dag_id", task_id="task_id"),
            *filters.among(task_id=filters.named(self.task_id), task_instance_state=self.state),
            *filters.among(responded_by_user_id=self.responded_by_user_id),
            *filters.among(responded_by_user_name=self.responded_by_user_name),
            *(Condition(name, "in", [each]) for name, each in single.items() if each is not None),
            *(Condition(name, "like", each.split("|")) for name, each in searched.items() if each and each != EVERY),
        ]


@router.get(f"{RUN}/hitlDetails")
def list_hitl_details(db: Db, dag_id: str, run_id: str, wanted: Annotated[HITLFilters, Query()]) -> HITLDetails:
    """The question of each task's current try. `~` stands for every DAG or every run."""
    if EVERY not in (dag_id, run_id):
        stored.run(db, dag_id, run_id)
    elif dag_id != EVERY:
        stored.version(db, dag_id)
    named = filters.among(dag_id=filters.named(dag_id), run_id=filters.named(run_id))
    search = Search([*named, *wanted.conditions()], wanted.order(stored_questions.FIELDS), wanted.size, wanted.offset)
    serializer = Serializer(db)
    details = [
        _detail(serializer, run, task, asked)
        for run, asked in stored_questions.find(db, search)
        if (task := runs.instance(db, run.id, asked.key))
    ]
    return HITLDetails(hitl_details=details, total_entries=stored_questions.count(db, search))


@router.get(_DETAIL)
def get_hitl_detail(db: Db, dag_id: str, run_id: str, task_id: str, map_index: NumberInPath) -> HITLDetail:
    """The task's latest question. The map index of a task that is not mapped is -1."""
    run = stored.run(db, dag_id, run_id)
    task = stored.task(db, run, task_id, map_index)
    return _detail(Serializer(db), run, task, questions.latest(db, run, task))


@router.get(f"{_DETAIL}/tries/{{try_number}}")
def get_hitl_detail_of_try(
    db: Db, dag_id: str, run_id: str, task_id: str, map_index: NumberInPath, try_number: NumberInPath
) -> HITLDetail:
    run = stored.run(db, dag_id, run_id)
    task = stored.task(db, run, task_id, map_index)
    asked, earlier = (
        questions.latest(db, run, task, try_number),
        tries.of_task(task, changes.of_task(db, run.id, task.key)),
    )
    return _detail(Serializer(db), run, next((each for each in earlier if each.try_number == try_number), task), asked)


@router.patch(_DETAIL)
def answer_hitl_detail(
    actor: AsUser, db: Db, dag_id: str, run_id: str, task_id: str, map_index: NumberInPath, body: HITLAnswer
) -> HITLDetailResponse:
    """Only the first answer counts. Any other gets 409, which says who was first."""
    run = stored.run(db, dag_id, run_id)
    asked = questions.latest(db, run, stored.task(db, run, task_id, map_index))
    if body.request_created_at not in (None, date_of(asked.asked_at)):
        raise Conflict(f"{asked.key} has asked anew since. Read that question first.")
    given = questions.answer(actor, db, run, asked, body.chosen_options, body.params_input or {})
    return HITLDetailResponse(
        responded_by=_user(given.user or ""),
        responded_at=datetime.fromtimestamp(given.at, UTC),
        chosen_options=list(given.chosen),
        params_input=questions.params_of(given),
    )


def _detail(serializer: Serializer, run: RunRecord, task: TaskInstanceRecord, asked: QuestionRecord) -> HITLDetail:
    question, answer = asked.question, asked.answer
    return HITLDetail(
        subject=question.subject,
        body=question.body,
        options=list(question.options),
        defaults=list(question.defaults) or None,
        multiple=question.multiple,
        params={
            name: {"value": values.default_of(name, each), "description": each.description, "schema": each.schema}
            for name, each in question.params.items()
        },
        assigned_users=[HITLUser(**structs.asdict(each)) for each in question.assigned],
        created_at=datetime.fromtimestamp(asked.asked_at, UTC),
        response_received=answer is not None,
        responded_at=date_of(answer.at) if answer else None,
        responded_by_user=_user(answer.user) if answer and answer.user is not None else None,
        chosen_options=list(answer.chosen) if answer else None,
        params_input=questions.params_of(answer) if answer else {},
        task_instance=serializer.task(run, task),
    )


def _user(name: str) -> HITLUser:
    return HITLUser(id=name, name=name)
