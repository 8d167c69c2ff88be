"""Loading, simulating and running a DAG in the process of a test."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from turnout import compat, dag_folder, extensions
from turnout.core.errors import UserError
from turnout.core.graph import choose_graph
from turnout.core.records import RunRecord
from turnout.core.values import RETURN_KEY
from turnout.runner.ipc.script_protocol import EndedRun, ReadRun, ScriptRequest, Simulate
from turnout.runner.script import backend, server_connection
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.dag_file import import_dags
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.runtime import xcom_backend
from turnout.sdk.static_analysis.facts import facts_of
from turnout.testing.result import Result
from turnout.testing.stubs import replacing, retrying_at_once

Source = DAG | str | os.PathLike[str]

# These variables could point to real data outside the temporary home.
_HIDDEN = (
    "TURNOUT_HOME",
    "AIRFLOW_HOME",
    "AIRFLOW__DATABASE__",
    "AIRFLOW__CORE__SQL_ALCHEMY_CONN",
    "AIRFLOW__LOGGING__BASE_LOG_FOLDER",
)


def load(path: str | os.PathLike[str], dag_id: str | None = None) -> DAG:
    """Imports a DAG file, and raises whatever it raises. `dag_id` is needed if the file has several DAGs."""
    with _temporary_home(), _as_value_error():
        file = dag_folder.read_named(Path(path))
        compat.install()
        compat.log_as_airflow()
        dags = import_dags(file)
        return dags[choose_graph([freeze(dag) for dag in dags.values()], dag_id, file.path, "dag_id").dag_id]


def simulate(
    dag: Source,
    *,
    choose: Mapping[str, str | Iterable[str] | bool | None] | None = None,
    fail: str | Iterable[str] = (),
    skip: str | Iterable[str] = (),
    slow: str | Iterable[str] = (),
    items: Mapping[str, int] | None = None,
) -> Result:
    """Works out how the DAG would end, without running a task. The arguments are those of `turnout simulate`."""
    dag = dag_of(dag)
    choices: dict[str, tuple[str, ...] | bool] = {
        name: choice if isinstance(choice, bool) else _names(choice or ()) for name, choice in (choose or {}).items()
    }
    with _temporary_home(), _as_value_error():
        scenario = choices, _names(fail), _names(skip), _names(slow), dict(items or {})
        return Result(server_connection.call(Simulate(freeze(dag), facts_of(dag), *scenario), EndedRun), {})


def run(
    dag: Source,
    *,
    replace: Mapping[str, object] | None = None,
    conf: dict[str, Any] | None = None,
    logical_date: datetime | str | None = None,
) -> Result:
    """Runs the DAG for real, in a temporary home. Retries do not wait for their delay.

    `replace` gives tasks a value to return, an exception to raise, or a function to call in place of their work.
    For a task that asks a person, the value is the answer.
    """
    dag = dag_of(dag)
    with _temporary_home(), _as_value_error():
        with replacing(dag, replace or {}), retrying_at_once(dag):
            record = backend.test_dag(dag, logical_date=logical_date, conf=conf, mark_success=None).record
        ended, returned = server_connection.call(ReadRun(record), tuple[EndedRun, dict[str, str]])
        return Result(ended, {name: _returned(record, name, each) for name, each in returned.items()})


def _returned(run: RunRecord, name: str, stored: str) -> Any:
    task_id, _, index = name.removesuffix("]").partition("[")
    return xcom_backend.load(stored, xcom_backend.Place(run.dag_id, run.run_id, task_id, int(index or -1), RETURN_KEY))


def dag_of(source: Source) -> DAG:
    if isinstance(source, DAG):
        return source
    if isinstance(source, str | os.PathLike):
        return load(source)
    advice = "If it is a @dag function, call it." if callable(source) else "load() gives the DAG of a file."
    raise TypeError(f"dag must be a DAG of Turnout's or a path, but is {source!r}. {advice}")


def ask(request: ScriptRequest, response_type: Any = Any) -> Any:
    with _temporary_home(), _as_value_error():
        return server_connection.call(request, response_type)


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


@contextmanager
def _temporary_home() -> Iterator[None]:
    # The team's policies and helper modules are in the real home, so its folders go on the path first.
    extensions.extend_path()
    airflow_home = os.environ.get("AIRFLOW_HOME")
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(_HIDDEN)}
    with tempfile.TemporaryDirectory(prefix="turnout-test-") as home:
        os.environ.update(TURNOUT_HOME=home, AIRFLOW_HOME=airflow_home or home)
        try:
            yield
        finally:
            os.environ.pop("TURNOUT_HOME", None)
            os.environ.pop("AIRFLOW_HOME", None)
            os.environ.update(hidden)
            sys.path[:] = [entry for entry in sys.path if not str(entry).startswith(home)]


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise ValueError(str(error)) from None
