"""A trigger that waits for a named file in a folder."""

import os
from collections.abc import AsyncIterator
from typing import Any

from turnout.sdk.triggers.base import TriggerEvent
from turnout.sdk.triggers.file import FileDeleteTrigger


class DirectoryFileDeleteTrigger(FileDeleteTrigger):
    """Its event has the path of the file that it deleted."""

    def __init__(self, *, directory: str, filename: str, poke_interval: float = 5.0) -> None:
        super().__init__(os.path.join(directory, filename), poke_interval)
        self.directory = os.fspath(directory)
        self.filename = filename

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"directory": self.directory, "filename": self.filename, "poke_interval": self.poke_interval}
        return "airflow.providers.standard.triggers.file.DirectoryFileDeleteTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        async for _ in super().run():
            yield TriggerEvent({"filepath": self.filepath})
