"""The task API of a task test. The task reads what is stored, and what it writes stays in memory."""

import logging
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from turnout.core import task_requests as requests
from turnout.core import values
from turnout.core.records import XComRecord
from turnout.core.sql import RowChange, SqlResult
from turnout.runner.ipc.protocol import TaskTest
from turnout.sdk.exceptions import AirflowException
from turnout.secrets import masked_values

log = logging.getLogger("airflow.task")


class Sandbox:
    """`send` reaches the database. It is given only requests that read."""

    def __init__(
        self, test: TaskTest, send: Callable[[requests.ApiRequest], object], *, masks_xcoms: bool = False
    ) -> None:
        self._test, self._send, self._masks_xcoms = test, send, masks_xcoms
        self._pushed: dict[str, XComRecord] = {}
        self._variables: dict[str, str | None] = {}
        self._state: dict[str, str | None] = {}
        self._changes: list[RowChange] = []

    def handle(self, request: requests.ApiRequest) -> object:
        changed = self._variables
        own: dict[type, Callable[[Any], object]] = {
            requests.PushXCom: self._push,
            requests.PullXComs: self._pull,
            requests.SetVariable: self._set_variable,
            requests.GetVariable: lambda each: changed[each.key] if each.key in changed else self._send(each),
            requests.SetTaskState: self._set_state,
            # What the real task has stored could lead the test to take over its job.
            requests.GetTaskState: lambda each: self._state.get(each.key),
            requests.RunSql: lambda each: self._send(replace(each, pending=(*self._changes, *each.pending))),
            requests.CommitChanges: self._commit,
            requests.TriggerRun: _refuse_run,
            requests.RunSubDag: _refuse_run,
        }
        return own.get(type(request), self._send)(request)

    def _push(self, request: requests.PushXCom) -> None:
        self._pushed[request.key] = XComRecord(*request.task, request.key, request.value)

    def _set_variable(self, request: requests.SetVariable) -> None:
        log.info("The Variable %s is changed for this test only.", request.key)
        self._variables[request.key] = request.value

    def _set_state(self, request: requests.SetTaskState) -> None:
        self._state = {} if request.key is None else self._state | {request.key: request.value}

    def _commit(self, request: requests.CommitChanges) -> SqlResult:
        log.info("Nothing is stored in a test. Only this test's queries see its %d changed rows.", len(request.changes))
        self._changes += request.changes
        return SqlResult()

    def _pull(self, request: requests.PullXComs) -> list[XComRecord]:
        stored, run = msgspec.convert(self._send(request), list[XComRecord]), self._test.run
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
    raise AirflowException(f"A test of one task starts no run of {request.dag_id}. Use: turnout dags test")
