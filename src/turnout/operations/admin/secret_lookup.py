"""Finding a Variable or a connection as a task would. Secrets backends are user code, so no server may call this."""

from collections.abc import Callable
from typing import TypeVar

from turnout import compat, settings
from turnout.core.errors import UserError
from turnout.extensions import extend_path
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime import secrets
from turnout.sdk.runtime.connection import Connection
from turnout.secrets.connections import ConnectionRecord

T = TypeVar("T")


def variable(key: str) -> str | None:
    return _as_in_a_task(secrets.find_variable, key)


def connection(conn_id: str) -> ConnectionRecord:
    return _as_in_a_task(Connection.get, conn_id).record


def test_connection(conn_id: str) -> tuple[bool, str]:
    return _as_in_a_task(Connection.get, conn_id).test_connection()


def _as_in_a_task(find: Callable[[str], T], name: str) -> T:
    compat.install()
    extend_path(str(settings.path("core", "dags_folder")))
    try:
        return find(name)
    except AirflowException as error:
        raise UserError(str(error)) from None
