"""The task API of a task test. The task reads what is stored, and what it writes stays in memory."""

import logging
from functools import partial

import msgspec
from msgspec.structs import replace

from turnout.core import task_requests as requests
from turnout.core import values
from turnout.core.errors import UserError
from turnout.core.records import XComRecord
from turnout.core.sql import RowChange, SqlResult
from turnout.core.topology import Topology
from turnout.operations.sessions import handlers as sessions
from turnout.operations.task_test.plan import TaskTest
from turnout.sdk.exceptions import AirflowException
from turnout.secrets import masked_values
from turnout.store import xcoms
from turnout.store.db.database import Database
from turnout.task_api import handlers
from turnout.task_api.xcom_cache import XComCache

log = logging.getLogger("airflow.task")


class Sandbox:
    def __init__(self, test: TaskTest, *, masks_xcoms: bool = False) -> None:
        self._test, self._masks_xcoms = test, masks_xcoms
        self._pushed: dict[str, XComRecord] = {}
        self._variables: dict[str, str | None] = {}
        self._state: dict[str, str | None] = {}
        self._changes: list[RowChange] = []

    def handle(self, request: requests.ApiRequest) -> object:
        # A connection for each request, since a task may send one from a thread or a process of its own.
        try:
            with Database() as db:
                return msgspec.to_builtins(self._api(db).handle(request))
        except UserError as error:
            raise AirflowException(str(error)) from None

    def _api(self, db: Database) -> handlers.TaskApi:
        stored, changed = handlers.for_database(db, partial(self._in_session, db)), self._variables
        own: handlers.Handlers = {
            requests.PushXCom: self._push,
            requests.PullXComs: partial(self._pull, db),
            requests.PullItem: lambda each: self._cache(db).item(each),
            requests.CountItems: lambda each: len(self._cache(db).items(each.task_id)),
            requests.SetVariable: self._set_variable,
            requests.GetVariable: lambda each: changed[each.key] if each.key in changed else stored.handle(each),
            requests.SetTaskState: self._set_state,
            # What the real task has stored could lead the test to take over its job.
            requests.GetTaskState: lambda each: self._state.get(each.key),
            requests.TriggerRun: _refuse_run,
            requests.RunSubDag: _refuse_run,
        }
        return stored.overriding(own)

    def _push(self, request: requests.PushXCom) -> None:
        self._pushed[request.key] = XComRecord(*request.task, request.key, request.value)

    def _set_variable(self, request: requests.SetVariable) -> None:
        log.info("The Variable %s is changed for this test only.", request.key)
        self._variables[request.key] = request.value

    def _set_state(self, request: requests.SetTaskState) -> None:
        self._state = {} if request.key is None else self._state | {request.key: request.value}

    def _in_session(self, db: Database, request: requests.SessionRequest) -> object:
        if isinstance(request, requests.RunSql):
            return sessions.handle(db, replace(request, pending=(*self._changes, *request.pending)))
        log.info("Nothing is stored in a test. Only this test's queries see its %d changed rows.", len(request.changes))
        self._changes += request.changes
        return SqlResult()

    def _cache(self, db: Database) -> XComCache:
        return XComCache(db, self._test.run.id, Topology(self._test.graph))

    def _pull(self, db: Database, request: requests.PullXComs) -> list[XComRecord]:
        stored, run = xcoms.pull(db, request), self._test.run
        for each in stored if self._masks_xcoms else ():
            masked_values.mask_from_now(values.plain(each.value or "null"), each.key)
        if (request.dag_id, request.run_id) != (run.dag_id, run.run_id):
            return stored
        if not request.include_prior_dates:
            # As any try does, this one begins without the values that the task left before.
            stored = [each for each in stored if (each.task_id, each.map_index) != self._test.instance.key]
        return stored + [
            each
            for each in self._pushed.values()
            if request.key in (None, each.key)
            and (request.task_ids is None or each.task_id in request.task_ids)
            and (request.map_indexes is None or each.map_index in request.map_indexes)
        ]


def _refuse_run(request: requests.TriggerRun | requests.RunSubDag) -> None:
    raise UserError(f"A test of one task starts no run of {request.dag_id}. Use: turnout dags test")
