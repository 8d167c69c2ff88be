"""What DAG files may give as deadlines, and what a callback is told of the root exception."""

from datetime import timedelta

import msgspec
import pytest

from turnout.core.reasons import Raised
from turnout.core.task_requests import Explained
from turnout.runner.task.explanations import root_exception
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.definition.scope import DefinitionError
from turnout.sdk.exceptions import AirflowException, AirflowTaskTimeout
from turnout.sdk.notify.deadline_callbacks import AsyncCallback, SyncCallback
from turnout.sdk.notify.deadlines import DeadlineAlert, DeadlineReference, deadline_reference
from turnout.sdk.operators.empty import EmptyOperator
from turnout.sdk.static_analysis.facts import facts_of

HOUR, QUEUED = timedelta(hours=1), DeadlineReference.DAGRUN_QUEUED_AT


def with_task(sla=None, **arguments):
    with DAG("d", **arguments) as dag:
        EmptyOperator(task_id="t", sla=sla)
    return dag


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DeadlineAlert(QUEUED, HOUR, print), "Wrap the callback"),
        (lambda: DeadlineAlert(QUEUED, 60, SyncCallback(print)), "interval must be a timedelta"),
        (lambda: DeadlineAlert(DeadlineReference.AVERAGE_RUNTIME, HOUR, SyncCallback(print)), "reference must be"),
        (lambda: DeadlineReference.AVERAGE_RUNTIME(max_runs=2, min_runs=3), "at most max_runs"),
        (lambda: DeadlineReference.FIXED_DATETIME("noon"), "needs a datetime"),
        (lambda: deadline_reference(int), "must inherit"),
        (lambda: AsyncCallback("json.dumps"), "is not awaitable"),
        (lambda: SyncCallback("page me"), "not an import path"),
        (lambda: SyncCallback(print, {"context": 1}), "Remove 'context'"),
        (lambda: freeze(with_task(deadline=HOUR)), "deadline must be a DeadlineAlert"),
        (lambda: freeze(with_task(sla="1h")), "sla must be a timedelta"),
        (lambda: freeze(with_task(max_consecutive_failed_dag_runs=-1)), "Make it at least 1"),
        (lambda: EmptyOperator.partial(task_id="t").expand(sla=[HOUR]), "belongs in partial"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises((TypeError, ValueError, AttributeError, ImportError, DefinitionError)) as caught:
        make()
    assert message in str(getattr(caught.value, "error", caught.value))


def test_a_dag_without_deadlines_has_nothing_of_them_in_its_graph(monkeypatch):
    graph = msgspec.to_builtins(freeze(with_task()))
    assert not {"deadlines", "max_failed_runs", "sla"} & {*graph, *graph["tasks"][0]}
    monkeypatch.setenv("AIRFLOW__CORE__MAX_CONSECUTIVE_FAILED_DAG_RUNS_PER_DAG", "4")
    assert [freeze(with_task(max_consecutive_failed_dag_runs=each)).max_failed_runs for each in (None, 0)] == [4, 0]


def test_check_notes_the_executor_of_a_callback():
    dag = with_task(HOUR, deadline=DeadlineAlert(QUEUED, HOUR, SyncCallback(print, executor="CeleryExecutor")))
    assert (facts_of(dag).ignored_arguments, facts_of(dag).tasks["t"].ignored_arguments) == (("executor",), ())


@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("UnicodeDecodeError", ValueError),
        ("FileNotFoundError", OSError),
        ("AirflowTaskTimeout", AirflowTaskTimeout),
        ("ExceptionGroup", AirflowException),
        ("ClientError", AirflowException),
        ("print", AirflowException),
    ],
)
def test_the_root_exception_has_the_name_and_message_of_the_real_one(name, base):
    error = root_exception(Explained("", "", Raised(name, "it broke")))
    assert (type(error).__name__, str(error), isinstance(error, base)) == (name, "it broke", True)
