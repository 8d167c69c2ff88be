"""The base class of secrets backends, and the backends that need no provider."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from turnout.sdk.runtime.connection import Connection
from turnout.sdk.runtime.secrets import explaining, overrides
from turnout.sdk.runtime.variable import Variable
from turnout.sdk.utils.logging_mixin import LoggingMixin
from turnout.secrets import connections, files


class BaseSecretsBackend:
    """Subclasses implement get_variable(), and get_conn_value() or get_connection(). None means not found."""

    @staticmethod
    def build_path(path_prefix: str, secret_id: str, sep: str = "/") -> str:
        return sep.join((path_prefix, secret_id))

    def get_conn_value(self, conn_id: str) -> str | None:
        """Returns the connection as a URI or as JSON."""
        raise NotImplementedError(f"{type(self).__name__} has no get_conn_value method.")

    def deserialize_connection(self, conn_id: str, value: str) -> Connection:
        with explaining(f"The connection {conn_id!r} cannot be read."):
            return Connection.of(connections.from_text(conn_id, value))

    def get_connection(self, conn_id: str) -> Connection | None:
        value = self.get_conn_value(conn_id)
        return self.deserialize_connection(conn_id, value) if value else None

    def get_variable(self, key: str) -> str | None:
        raise NotImplementedError(f"{type(self).__name__} has no get_variable method.")

    def get_config(self, key: str) -> str | None:
        """Returns the value of a setting that is given as KEY_secret."""
        return None


class EnvironmentVariablesBackend(BaseSecretsBackend):
    def get_conn_value(self, conn_id: str) -> str | None:
        return os.environ.get(f"AIRFLOW_CONN_{conn_id.upper()}")

    def get_variable(self, key: str) -> str | None:
        return os.environ.get(f"AIRFLOW_VAR_{key.upper()}")


class MetastoreBackend(BaseSecretsBackend):
    def get_connection(self, conn_id: str, session: object = None) -> Connection | None:
        return Connection._first(session, conn_id=[conn_id])

    def get_variable(self, key: str, session: object = None) -> str | None:
        return found.val if (found := Variable._first(session, key=[key])) else None


def load_variables(file_path: str) -> dict[str, str]:
    return {key: record.value for key, record in files.read_variables(Path(file_path)).items()}


def load_connections_dict(file_path: str) -> dict[str, Connection]:
    return {conn_id: Connection.of(record) for conn_id, record in files.read_connections(Path(file_path)).items()}


class LocalFilesystemBackend(BaseSecretsBackend, LoggingMixin):
    """Reads the files that `variables import` and `connections import` take."""

    def __init__(
        self,
        variables_file_path: str | None = None,
        connections_file_path: str | None = None,
        configs_file_path: str | None = None,
    ) -> None:
        self.variables_file = variables_file_path
        self.connections_file = connections_file_path
        self.configs_file = configs_file_path

    def get_config(self, key: str) -> str | None:
        return load_variables(self.configs_file).get(key) if self.configs_file else None

    def get_connection(self, conn_id: str) -> Connection | None:
        record = files.read_connections(Path(self.connections_file)).get(conn_id) if self.connections_file else None
        return Connection.of(record) if record else None

    def get_variable(self, key: str) -> str | None:
        record = files.read_variables(Path(self.variables_file)).get(key) if self.variables_file else None
        return record.value if record else None


@contextlib.contextmanager
def from_files(variables: str | None, connections: str | None) -> Iterator[None]:
    """Puts a variables file and a connections file before all other sources, for the tasks that dag.test() forks."""
    overrides.append(LocalFilesystemBackend(*(path and os.path.abspath(path) for path in (variables, connections))))
    try:
        yield
    finally:
        overrides.pop()
