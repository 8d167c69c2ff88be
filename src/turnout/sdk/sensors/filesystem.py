"""A sensor that waits for a file."""

import json
import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from turnout.sdk.context import Context
from turnout.sdk.exceptions import AirflowConfigException, AirflowNotFoundException
from turnout.sdk.sensors.deferrable import DeferrableSensor
from turnout.sdk.triggers.file import FileTrigger, find_file

_DEFAULT_CONNECTION = "fs_default"
_EXAMPLE = '{"conn_type": "fs", "extra": {"path": "/data"}}'


class FileSensor(DeferrableSensor):
    """`filepath` is a file, a folder that must hold one, or a glob pattern, below the connection's path."""

    template_fields: Sequence[str] = ("filepath", "fs_conn_id")

    def __init__(
        self, *, filepath: str, fs_conn_id: str = _DEFAULT_CONNECTION, recursive: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filepath = filepath
        self.fs_conn_id = fs_conn_id
        self.recursive = recursive

    @property
    def path(self) -> str:
        # Absolute, since the trigger runs in another process.
        return os.path.join(os.getcwd(), _base_path(self.fs_conn_id), self.filepath)

    def poke(self, context: Context) -> bool:
        self.log.info("Poking for file %s", self.path)
        if found := find_file(self.path, self.recursive):
            self.log.info("Found %s", found)
        return found is not None

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        if not self._poke_guarded(context):
            trigger = FileTrigger(self.path, self.recursive, self.poke_interval)
            self.defer(trigger=trigger, method_name="execute_complete", timeout=self.timeout)
        return None

    def _uses_dates(self) -> bool:
        return False


def _base_path(conn_id: str) -> str:
    variable = f"AIRFLOW_CONN_{conn_id.upper()}"
    connection = os.environ.get(variable)
    if connection is None:
        if conn_id == _DEFAULT_CONNECTION:
            return "/"
        raise AirflowNotFoundException(
            f"The connection {conn_id!r} is not defined. Set {variable} to {_EXAMPLE}, or leave out fs_conn_id and "
            "give the whole path as filepath."
        )
    try:
        return str(_extra(connection).get("path") or "")
    except (ValueError, TypeError, AttributeError):
        # Its text stays out of the message, since it may hold a password.
        raise AirflowConfigException(f"{variable} cannot be read as a connection. Write it like {_EXAMPLE}.") from None


def _extra(connection: str) -> Any:
    """Of a connection written as JSON or as a URI."""
    if connection.lstrip().startswith("{"):
        extra = json.loads(connection).get("extra") or {}
    else:
        query = dict(parse_qsl(urlsplit(connection).query))
        extra = query.get("__extra__", query)
    return json.loads(extra) if isinstance(extra, str) else extra
