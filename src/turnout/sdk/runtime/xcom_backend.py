"""Every XCom passes through here on its way to and from the database, and so through [core] xcom_backend.

The database holds what the backend's serialize_value returns. Airflow 2 has that as bytes of JSON, and Airflow 3 as a
value. If a backend does otherwise than the dialect says, a tag notes the form, so that it gets back what it gave.
"""

import inspect
import json
import logging
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

from turnout import settings
from turnout.core import task_links
from turnout.core.records import XComRecord
from turnout.core.states import TaskKey
from turnout.core.task_requests import TakeDiscardedXComs
from turnout.core.values import TAG
from turnout.sdk.definition import scope
from turnout.sdk.exceptions import AirflowConfigException
from turnout.sdk.runtime import client, serialization
from turnout.sdk.runtime.xcom_limits import checked_size, stored_form

log = logging.getLogger("airflow.task")

_NEVER_CALLED = ("set", "get_one", "get_value", "get_many", "get_all", "delete", "clear", "orm_deserialize_value")


class Place(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    key: str


@cache
def path() -> str | None:
    """The fork server has read it, since reading a setting for each XCom would make a small task slower."""
    return settings.xcom_backend()


def store(value: object, place: Place) -> str:
    """Returns the stored form."""
    if not (backend := _configured()):
        return stored_form(value)
    if _is_test():
        # The backend may name its files by the task, and would then overwrite those of a real run.
        return checked_size(serialization.dumps(_with_form(serialization.to_json(value), "bypassed")))
    from turnout.sdk.runtime.xcom_pulls import MappedResults

    serialize = backend.serialize_value
    # Like Airflow, this gives it a list in place of the lazy outputs of a mapped task.
    value = list(value) if isinstance(value, MappedResults) else value
    returned = serialize(value, **{name: each for name, each in place._asdict().items() if _takes(serialize, name)})
    if not isinstance(returned, bytes | bytearray):
        node, form = serialization.loads(json.dumps(returned, default=serialization.to_json)), "value"
    else:
        try:
            node, form = serialization.loads(returned.decode()), "json"
        except ValueError:
            node, form = returned.decode("latin-1"), "bytes"
    return checked_size(serialization.dumps(node if form == usual_form() else _with_form(node, form)))


def load(stored: str, place: Place) -> Any:
    if not (backend := _configured()):
        return serialization.decode(stored)
    node, form = serialization.loads(stored), usual_form()
    if isinstance(node, dict) and node.get(TAG) == "backend":
        node, form = node["value"], node["form"]
    if form == "bypassed":
        return serialization.decode(stored)
    given = node if form == "value" else json.dumps(node).encode() if form == "json" else node.encode("latin-1")
    return backend.deserialize_value(SimpleNamespace(value=given, **place._asdict()))


def usual_form() -> str:
    return "json" if settings.integer("turnout", "dialect") == 2 else "value"


def purge(xcom: object, session: object = None) -> None:
    """`xcom` has the attributes of a row, and its `value` is what the database holds."""
    if (backend := _configured()) and not _is_test():
        takes_session = len(inspect.signature(backend.purge).parameters) > 1
        backend.purge(xcom, *[session] * takes_session)


def begin_try(dag_id: str, run_id: str, task: TaskKey) -> None:
    """Purges what earlier tries left, before this one may write to the same places. A wrong setting raises here."""
    if not (backend := _configured()):
        return
    own = [each for each in backend.__mro__ if not each.__module__.startswith("turnout.")]
    if ignored := [name for name in _NEVER_CALLED if any(name in vars(each) for each in own)]:
        log.warning("Turnout does not call %s of the XCom backend %s.", ", ".join(ignored), backend.__name__)
    for each in client.request(TakeDiscardedXComs(dag_id, run_id, task), list[XComRecord]):
        if each.key in task_links.KEYS:
            continue
        try:
            place = Place(dag_id, run_id, *task, each.key)
            purge(SimpleNamespace(value=serialization.decode(each.value), **place._asdict()))
        except Exception as error:
            log.warning("The XCom %r of an earlier try cannot be purged, and stays in its store: %r", each.key, error)


def _configured() -> Any:
    return (named := path()) and _imported(named)


@cache
def _imported(named: str) -> Any:
    from turnout.sdk.runtime.xcom import XCom
    from turnout.sdk.utils.helpers import import_string

    try:
        backend = import_string(named)
    except (ImportError, ValueError) as error:
        raise AirflowConfigException(f"[core] xcom_backend is {named}, which cannot be imported: {error}") from error
    if not (isinstance(backend, type) and issubclass(backend, XCom)):
        raise AirflowConfigException(f"[core] xcom_backend is {named}, which is not a subclass of BaseXCom.")
    return backend


def _is_test() -> bool:
    return bool(scope.task_context and scope.task_context.get("test_mode"))


def _takes(function: Callable[..., object], name: str) -> bool:
    """Before Airflow 2.3, serialize_value took only the value."""
    parameters = inspect.signature(function).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _with_form(node: object, form: str) -> dict[str, object]:
    return {TAG: "backend", "value": node, "form": form}
