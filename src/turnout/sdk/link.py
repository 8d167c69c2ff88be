"""The way from user code to whoever keeps the database."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

import msgspec

from turnout.core.questions import Question
from turnout.sdk import scope

if TYPE_CHECKING:
    from turnout.sdk.dag import DAG
    from turnout.sdk.dag_run import DagRun

T = TypeVar("T")

# Set in processes that a scheduler started.
_scheduler: Callable[[Question], object] | None = None


def connect(scheduler: Callable[[Question], object]) -> None:
    global _scheduler
    _scheduler = scheduler


@overload
def ask(question: Question, answer_type: type[T]) -> T: ...
@overload
def ask(question: Question, answer_type: Any) -> Any: ...
def ask(question: Question, answer_type: Any) -> Any:
    return msgspec.convert(_send(question), answer_type)


def tell(question: Question) -> None:
    """Returns once the change is stored."""
    _send(question)


def _send(question: Question) -> object:
    if _scheduler:
        return _scheduler(question)
    from turnout.operations import in_script

    return in_script.answer(question)


def run_here(dag: "DAG", **options: Any) -> "DagRun | None":
    if _scheduler or scope.registered_dags is not None:
        # A file that calls dag.test() unguarded is being imported by us, which must not start a run.
        return None
    from turnout.operations import in_script

    return in_script.test_dag(dag, **options)
