"""Triggers that wait for a file."""

import glob
import os
from collections.abc import AsyncIterator
from typing import Any

from turnout.sdk.triggers.base import BaseEventTrigger, BaseTrigger, TriggerEvent


def find_file(pattern: str, recursive: bool) -> str | None:
    """The first match that is a file, or a folder with a file somewhere below it."""
    for path in glob.iglob(pattern, recursive=recursive):
        if os.path.isfile(path) or any(files for _, _, files in os.walk(path)):
            return path
    return None


class FileTrigger(BaseTrigger):
    """`filepath` may be a glob pattern; `recursive` lets `**` in it cross folders."""

    def __init__(self, filepath: str, recursive: bool = False, poke_interval: float = 5.0, **kwargs: Any) -> None:
        super().__init__()
        self.filepath = os.fspath(filepath)
        self.recursive = recursive
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"filepath": self.filepath, "recursive": self.recursive, "poke_interval": self.poke_interval}
        return "airflow.providers.standard.triggers.file.FileTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        # The search runs in a thread, since a large or slow folder would hold up every other trigger.
        while not (found := await asyncio.to_thread(find_file, self.filepath, self.recursive)):
            await asyncio.sleep(self.poke_interval)
        self.log.info("Found %s", found)
        yield TriggerEvent(True)


class FileDeleteTrigger(BaseEventTrigger):
    """Deletes the file when it appears, so that each file fires one trigger once."""

    def __init__(self, filepath: str, poke_interval: float = 5.0, **kwargs: Any) -> None:
        super().__init__()
        self.filepath = os.fspath(filepath)
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"filepath": self.filepath, "poke_interval": self.poke_interval}
        return "airflow.providers.standard.triggers.file.FileDeleteTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        while not await asyncio.to_thread(self._take_file):
            await asyncio.sleep(self.poke_interval)
        self.log.info("Found and deleted %s", self.filepath)
        yield TriggerEvent(True)

    def _take_file(self) -> bool:
        if not os.path.isfile(self.filepath):
            return False
        try:
            os.unlink(self.filepath)
        except FileNotFoundError:
            # Another trigger was quicker.
            return False
        return True
