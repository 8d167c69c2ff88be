"""A sensor that waits for a file."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from turnout.sdk.exceptions import AirflowException
from turnout.sdk.extensions.hook import BaseHook
from turnout.sdk.runtime import secrets
from turnout.sdk.runtime.context import Context
from turnout.sdk.sensors.base import DeferrableSensor
from turnout.sdk.triggers.file import FileTrigger, find_file

_DEFAULT_CONNECTION = "fs_default"


class FSHook(BaseHook):
    """A connection's extra names a folder, as in {"path": "/data"}."""

    def __init__(self, fs_conn_id: str = _DEFAULT_CONNECTION, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fs_conn_id = fs_conn_id

    def get_path(self) -> str:
        if self.fs_conn_id == _DEFAULT_CONNECTION and not secrets.find_connection(_DEFAULT_CONNECTION):
            return "/"
        return str(self.get_connection(self.fs_conn_id).extra_dejson.get("path") or "")


class FileSensor(DeferrableSensor):
    """`filepath` is a file, a folder that must hold one, or a glob pattern, below the connection's path."""

    template_fields: Sequence[str] = ("filepath", "fs_conn_id")
    _needs_dates = False

    def __init__(
        self, *, filepath: str, fs_conn_id: str = _DEFAULT_CONNECTION, recursive: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filepath = filepath
        self.fs_conn_id = fs_conn_id
        self.recursive = recursive

    @cached_property
    def path(self) -> str:
        # The path is absolute, since the trigger runs in another process.
        return os.path.join(os.getcwd(), FSHook(self.fs_conn_id).get_path(), self.filepath)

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

    def execute_complete(self, context: Context, event: Any = None) -> None:
        if not event:
            raise AirflowException(f"The wait for {self.filepath} ended, and it was not found.")
