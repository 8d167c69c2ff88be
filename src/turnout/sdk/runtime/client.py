"""Sends the requests of user code to the process that has the database, or to the script backend if there is none."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

import msgspec

from turnout.core.records import RunRecord
from turnout.core.task_requests import ApiRequest
from turnout.sdk.definition import scope
from turnout.sdk.exceptions import AirflowException

if TYPE_CHECKING:
    from datetime import datetime
    from re import Pattern

    from turnout.sdk.definition.base_operator import BaseOperator
    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.runtime.dag_run import DagRun
    from turnout.sdk.task_instance import TaskInstance
    from turnout.sdk.timetables.base import DagRunInfo

    class Backend(Protocol):
        """Does a scheduler's work for a plain script or a test, where no scheduler is running."""

        def request(self, message: ApiRequest, /) -> object: ...
        def create_run(self, dag: DAG, record: RunRecord) -> RunRecord: ...
        def instance_to_run(self, task: BaseOperator, info: DagRunInfo) -> TaskInstance: ...
        def run_task(self, ti: TaskInstance, *, test_mode: bool) -> None: ...
        def serving_items(self, ti: TaskInstance) -> AbstractContextManager[None]: ...
        def test_dag(
            self,
            dag: DAG,
            *,
            logical_date: datetime | str | None,
            conf: dict[str, Any] | None,
            mark_success: str | Pattern[str] | None,
        ) -> DagRun: ...


T = TypeVar("T")

# The module that implements Backend. It is above this package, since it runs tasks.
_SCRIPT_BACKEND = "turnout.runner.script.backend"
# Set in every process that Turnout started, and in a script while it runs a task.
_handler: Callable[[ApiRequest], object] | None = None


def connect(handler: Callable[[ApiRequest], object] | None) -> None:
    global _handler
    _handler = handler


@contextmanager
def connected(handler: Callable[[ApiRequest], object]) -> Iterator[None]:
    before = _handler
    connect(handler)
    try:
        yield
    finally:
        connect(before)


@overload
def request(message: ApiRequest, response_type: type[T]) -> T: ...
@overload
def request(message: ApiRequest, response_type: Any) -> Any: ...
def request(message: ApiRequest, response_type: Any) -> Any:
    return msgspec.convert(send(message), response_type)


def send(message: ApiRequest) -> object:
    """Returns once any change that the request makes is stored."""
    return (_handler or _backend().request)(message)


def is_script() -> bool:
    return not _handler and scope.registered_dags is None


def script(what: str) -> "Backend":
    """Returns the backend for `what`, a call that is allowed only in a plain script or a test."""
    if not is_script():
        raise AirflowException(f"{what} works in a test or a script, and not while Turnout loads or runs a DAG.")
    return _backend()


def _backend() -> "Backend":
    return importlib.import_module(_SCRIPT_BACKEND)
