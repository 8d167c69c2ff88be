"""Looks up Variables and connections: in a secrets backend, then in the environment, then in the database.

Secret values that are found are masked in logs from then on.
"""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from turnout import settings
from turnout.core.errors import UserError
from turnout.core.task_requests import GetConnection, GetVariable
from turnout.sdk.exceptions import AirflowConfigException, AirflowException
from turnout.sdk.runtime import client, tracebacks
from turnout.sdk.utils.helpers import import_string
from turnout.secrets import masking

if TYPE_CHECKING:
    from turnout.secrets.connections import ConnectionRecord

# Backends that dag.test() has added. The last one is searched before every other source.
overrides: list[object] = []


def find_variable(key: str) -> str | None:
    text = _from_backend("get_variable", key)
    if text is None:
        text = os.environ.get(f"AIRFLOW_VAR_{key.upper()}")
    if text is None:
        text = client.request(GetVariable(key), str | None)
    if text is None:
        return None
    masking.mask_stored(str(text), key)
    return str(text)


def find_connection(conn_id: str) -> "ConnectionRecord | None":
    """The record's secrets are masked when a Connection is made from it."""
    from turnout.secrets.connections import ConnectionRecord, from_text

    if found := _from_backend("get_connection", conn_id):
        # A backend may set the fields after making its Connection, so that object may have masked nothing.
        return cast(ConnectionRecord, found.record)
    if text := os.environ.get(name := f"AIRFLOW_CONN_{conn_id.upper()}"):
        with explaining(f"{name} cannot be read."):
            return from_text(conn_id, text)
    return cast(ConnectionRecord | None, client.request(GetConnection(conn_id), ConnectionRecord | None))


def setting(name: str) -> str:
    """Raises where Airflow would go on to the next source, which could be a default such as SQLite."""
    if not settings.text("secrets", "backend"):
        raise AirflowConfigException(f"{name!r} cannot be looked up, since [secrets] backend is not set.")
    if (text := _from_backend("get_config", name)) is None:
        raise AirflowConfigException(f"The secrets backend has no setting {name!r}.")
    return str(text)


@contextlib.contextmanager
def explaining(what_failed: str) -> Iterator[None]:
    """Turns a UserError into the AirflowException that user code expects, with `what_failed` before its message."""
    try:
        yield
    except UserError as error:
        raise AirflowException(f"{what_failed} {error}") from None


def _from_backend(method: str, name: str) -> Any:
    """Raises if the backend fails, since going on to the next source could give a task another system's password."""
    if overrides and (found := getattr(overrides[-1], method)(name)) is not None:
        return found
    if not (path := settings.text("secrets", "backend")):
        return None
    backend = _backend(path, settings.text("secrets", "backend_kwargs"), os.getpid())
    try:
        return getattr(backend, method)(name)
    except NotImplementedError:
        # The backend holds only Variables, or only connections.
        return None
    except Exception as error:
        raise AirflowException(f"The secrets backend {path} failed to look up {name!r}: {_described(error)}") from error


@functools.cache
def _backend(path: str, arguments: str, _pid: int) -> Any:
    """Makes one backend for each process, since forked tasks must not share a client's sockets."""
    from turnout.secrets.connections import json_object

    try:
        kwargs = json_object(arguments or "{}", "[secrets] backend_kwargs")
        masking.mask_secret(kwargs)
        return import_string(path)(**kwargs)
    except Exception as error:
        raise AirflowConfigException(f"The secrets backend {path} cannot be set up: {_described(error)}") from error


def _described(error: Exception) -> str:
    text = tracebacks.message(error)
    return text if isinstance(error, UserError | AirflowException) else f"{type(error).__name__}: {text}"
