"""The way from user code to whoever keeps the database."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, overload

import msgspec

from turnout.core.task_requests import ApiRequest
from turnout.sdk.definition import scope
from turnout.sdk.exceptions import AirflowException

if TYPE_CHECKING:
    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.runtime.dag_run import DagRun

T = TypeVar("T")

# Set in processes that a scheduler started.
_scheduler: Callable[[ApiRequest], object] | None = None


def connect(scheduler: Callable[[ApiRequest], object]) -> None:
    global _scheduler
    _scheduler = scheduler


@overload
def request(question: ApiRequest, answer_type: type[T]) -> T: ...
@overload
def request(question: ApiRequest, answer_type: Any) -> Any: ...
def request(question: ApiRequest, answer_type: Any) -> Any:
    return msgspec.convert(_send(question), answer_type)


def send(question: ApiRequest) -> None:
    """Returns once the change is stored."""
    _send(question)


def _send(question: ApiRequest) -> object:
    if _scheduler:
        return _scheduler(question)
    from turnout.operations.runs import scripts

    return scripts.answer(question)


@contextlib.contextmanager
def connected(answer: Callable[[ApiRequest], object]) -> Iterator[None]:
    """For a script, while it runs a task itself."""
    global _scheduler
    _scheduler = answer
    try:
        yield
    finally:
        _scheduler = None


def is_script() -> bool:
    return not _scheduler and scope.registered_dags is None


def script(what: str) -> Any:
    """What only a plain script or a test can do."""
    if not is_script():
        raise AirflowException(f"{what} works in a test or a script, and not while Turnout loads or runs a DAG.")
    from turnout.operations.runs import scripts

    return scripts


def run_here(dag: "DAG", **options: Any) -> "DagRun | None":
    # A file that calls dag.test() unguarded is being imported by us, which must not start a run.
    return script("dag.test()").test_dag(dag, **options) if is_script() else None
