"""`airflow.api`: starting a run of a DAG from a task's own code."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from turnout.core.records import iso
from turnout.core.task_requests import TriggerRun
from turnout.sdk import dates
from turnout.sdk.exceptions import DagNotFound, DagRunAlreadyExists
from turnout.sdk.runtime import other_dags
from turnout.sdk.runtime.dag_run import DagRun

_SHOWN = "conf dag_id data_interval_start data_interval_end end_date external_trigger logical_date run_type start_date"


def trigger_dag(
    dag_id: str,
    run_id: str | None = None,
    conf: Mapping[str, Any] | str | None = None,
    execution_date: datetime | None = None,
    replace_microseconds: bool = True,
    session: object = None,
    *,
    logical_date: datetime | None = None,
    run_after: datetime | None = None,
    note: str | None = None,
    triggered_by: object = None,
) -> DagRun:
    """Stores the run at once, whether or not `session` is committed, and records it as triggered by an operator."""
    if other_dags.find_dag(dag_id) is None:
        raise DagNotFound(other_dags.no_such_dag(dag_id))
    run_after = run_after or dates.utcnow()
    date = logical_date or execution_date or run_after
    if dates.is_naive(date) or dates.is_naive(run_after):
        raise ValueError("The date of a run needs a time zone.")
    at = (date.replace(microsecond=0) if replace_microseconds else date).timestamp()
    request = TriggerRun(
        dag_id=dag_id,
        run_id=run_id or f"manual__{iso(at)}",
        logical_date=at,
        run_after=run_after.timestamp(),
        conf=other_dags.conf_text(conf),
        note=note,
    )
    triggered = other_dags.trigger(request)
    if triggered.existed:
        raise DagRunAlreadyExists(f"The DAG {dag_id} already has the run {triggered.run_id}, of that id or date.")
    return DagRun.find(dag_id, triggered.run_id)[0]


class Client:
    def __init__(self, api_base_url: str | None = None, auth: object = None, session: object = None) -> None:
        """The arguments are ignored, as they are by Airflow's local client."""

    def trigger_dag(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        run = trigger_dag(*args, **kwargs)
        return {name: getattr(run, name) for name in _SHOWN.split()} | {"dag_run_id": run.run_id, "state": run.state}

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Turnout's client has only trigger_dag. For {name}, use a session or the REST API.")
