"""Answers to the questions of a task on trial. It reads what is stored, and what it writes stays in memory."""

import logging

import msgspec
from msgspec.structs import replace

from turnout.core import task_requests, values
from turnout.core.errors import UserError
from turnout.core.records import XComRecord
from turnout.core.sql import RowChange, SqlResult
from turnout.core.task_requests import ApiRequest, PullXComs
from turnout.core.topology import Topology
from turnout.operations.sessions import handlers as session_answers
from turnout.operations.task_test.plan import TaskTest
from turnout.sdk.exceptions import AirflowException
from turnout.secrets import masked_values
from turnout.store import answers, xcoms
from turnout.store.db.database import Database
from turnout.task_api.xcom_cache import XComCache

log = logging.getLogger("airflow.task")


class Sandbox:
    def __init__(self, trial: TaskTest, *, masks_xcoms: bool = False) -> None:
        self._trial = trial
        self._masks_xcoms = masks_xcoms
        self._pushed: dict[str, XComRecord] = {}
        self._variables: dict[str, str | None] = {}
        self._state: dict[str, str | None] = {}
        self._changes: list[RowChange] = []

    def answer(self, question: ApiRequest) -> object:
        # A connection for each question, since a task may ask from a thread or a process of its own.
        try:
            with Database() as db:
                return msgspec.to_builtins(self._answer(db, question))
        except UserError as refusal:
            raise AirflowException(str(refusal)) from None

    def _answer(self, db: Database, question: ApiRequest) -> object:
        match question:
            case task_requests.PushXCom(task, key, value):
                self._pushed[key] = XComRecord(*task, key, value)
                return None
            case task_requests.PullXComs():
                return self._pull(db, question)
            case task_requests.PullItem(task_id, position):
                return self._items(db, task_id)[position]
            case task_requests.CountItems(task_id):
                return len(self._items(db, task_id))
            case task_requests.SetVariable(key, text):
                log.info("The Variable %s is changed for this test only.", key)
                self._variables[key] = text
                return None
            case task_requests.GetVariable(key) if key in self._variables:
                return self._variables[key]
            case task_requests.SetTaskState(key=key, value=value):
                self._state = {} if key is None else self._state | {key: value}
                return None
            case task_requests.GetTaskState(key=key):
                # What the real task has kept could lead the test to take over its job.
                return self._state.get(key)
            case task_requests.RunSql():
                return session_answers.handle(db, replace(question, pending=(*self._changes, *question.pending)))
            case task_requests.CommitChanges(changes):
                log.info("Nothing is stored in a test. Only this test's queries see its %d changed rows.", len(changes))
                self._changes += changes
                return SqlResult()
            case task_requests.TriggerRun() | task_requests.RunSubDag():
                raise UserError(f"A test of one task starts no run of {question.dag_id}. Use: turnout dags test")
        return answers.answer(db, question)

    def _items(self, db: Database, task_id: str) -> list[str]:
        return XComCache(db, self._trial.run.id, Topology(self._trial.graph)).items(task_id)

    def _pull(self, db: Database, question: PullXComs) -> list[XComRecord]:
        stored, run = xcoms.pull(db, question), self._trial.run
        for each in stored if self._masks_xcoms else ():
            masked_values.mask_from_now(values.plain(each.value), each.key)
        if (question.dag_id, question.run_id) != (run.dag_id, run.run_id):
            return stored
        if not question.include_prior_dates:
            # As any try does, this one begins without the values that the task left before.
            stored = [each for each in stored if (each.task_id, each.map_index) != self._trial.instance.key]
        return stored + [
            each
            for each in self._pushed.values()
            if question.key in (None, each.key)
            and (question.task_ids is None or each.task_id in question.task_ids)
            and (question.map_indexes is None or each.map_index in question.map_indexes)
        ]
