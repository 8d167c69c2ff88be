"""Finding a Variable or a connection as a task would. Secrets backends are user code, so no server may call this."""

from turnout import compat, settings
from turnout.core.errors import UserError
from turnout.extensions import extend_path
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime import secrets
from turnout.sdk.runtime.connection import Connection
from turnout.secrets.connections import ConnectionRecord


def variable(key: str) -> str | None:
    _prepare()
    try:
        return secrets.find_variable(key)
    except AirflowException as error:
        raise UserError(str(error)) from None


def connection(conn_id: str) -> ConnectionRecord:
    return _connection(conn_id).record


def test_connection(conn_id: str) -> tuple[bool, str]:
    return _connection(conn_id).test_connection()


def _connection(conn_id: str) -> Connection:
    _prepare()
    try:
        return Connection.get(conn_id)
    except AirflowException as error:
        raise UserError(str(error)) from None


def _prepare() -> None:
    compat.install()
    extend_path(str(settings.path("core", "dags_folder")))
