"""`why` and `exception` in the context of a callback. An explanation that cannot be had never stops the callback."""

import builtins
import linecache
import logging

from msgspec.structs import replace

from turnout.core import reasons
from turnout.core.reasons import Reason
from turnout.core.records import RunRecord
from turnout.core.task_requests import Explained, ExplainRun, ExplainTry
from turnout.sdk import exceptions
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime import client
from turnout.sdk.task_instance import TaskInstance
from turnout.secrets.masking import masked

log = logging.getLogger("airflow.task")


def of_try(ti: TaskInstance, reason: Reason | None, *, is_stored: bool) -> str:
    """`reason` is the one that the try's own process knows."""
    where = reason.where if isinstance(reason, reasons.Raised | reasons.SkippedItself) else None
    code = linecache.getline(where.file, where.line).strip() if where else None
    run = ti.dag_run.record.id if is_stored else None
    request = ExplainTry(run, replace(ti.record, reason=reason, deferral=None), ti.task.defined_at, code)
    text = _ask(request, f"{ti.record.key} is {ti.record.state}.").text
    is_linked = hasattr(ti.task, "external_dag_id") or hasattr(ti.task, "trigger_dag_id")
    if run is None or not is_linked or isinstance(reason, reasons.Completed):
        return text
    return f"{text}\n{_ask(ExplainRun(run, behind=ti.record.key), '').text}".rstrip()


def of_run(run: RunRecord, task_ids: tuple[str, ...] | None = None) -> Explained:
    return _ask(ExplainRun(run.id, task_ids), f"The run {run.run_id} of {run.dag_id} is {run.state}.")


def root_exception(explained: Explained) -> BaseException:
    """The exception itself went with its process. This one has its name, its message and, if it is common, its type."""
    if not (raised := explained.raised):
        return AirflowException(explained.root or explained.text)
    known = getattr(builtins, raised.exception, None) or getattr(exceptions, raised.exception, None)
    is_fit = isinstance(known, type) and issubclass(known, BaseException) and "Group" not in raised.exception
    base: type[BaseException] = known if known and is_fit else AirflowException
    own = {"__str__": lambda _: masked(raised.message), "__module__": base.__module__}
    # Its own __init__ may need arguments that are not known.
    error: BaseException = base.__new__(type(raised.exception, (base,), own))
    error.args = (masked(raised.message),)
    return error


def _ask(request: ExplainRun | ExplainTry, fallback: str) -> Explained:
    try:
        explained = client.request(request, Explained)
    except AirflowException as error:
        log.warning("There is no explanation for the callback: %s", error)
        return Explained(fallback)
    return replace(explained, text=masked(explained.text), root=explained.root and masked(explained.root))
