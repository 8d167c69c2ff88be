"""Where the status files of this home's launches are."""

import hashlib
import os
from collections.abc import Callable

from turnout import settings
from turnout.core.states import TaskKey
from turnout.core.topology import Topology
from turnout.runner.ipc import status_file
from turnout.store.db.database import DatabaseUnavailable


class StatusFiles:
    def __init__(self) -> None:
        self._folder = str(settings.made_home() / "tries")
        os.makedirs(self._folder, exist_ok=True)

    def path(self, run: int, topology: Topology, key: TaskKey, launch: int) -> str:
        # Earlier releases named the file by the task's position, and their tasks outlive an upgrade.
        earlier = f"{self._folder}/{run}.{topology.position.get(key.task_id)}.{key.map_index}.{launch}"
        return earlier if os.path.exists(earlier) else self._new_path(run, key, launch)

    def create(self, run: int, key: TaskKey, launch: int) -> str:
        try:
            status_file.create(path := self._new_path(run, key, launch))
        except OSError as error:
            raise DatabaseUnavailable(f"The folder {self._folder} cannot be written: {error.strerror}.") from None
        return path

    def of_runs(self, accepts: Callable[[int], bool]) -> list[str]:
        names = ((name, name.partition(".")[0]) for name in os.listdir(self._folder))
        return [f"{self._folder}/{name}" for name, run in names if run.isdigit() and accepts(int(run))]

    def _new_path(self, run: int, key: TaskKey, launch: int) -> str:
        """The name holds when the run moves to another version. A task's id itself may be too long for it."""
        task = hashlib.blake2b(key.task_id.encode(), digest_size=8).hexdigest()
        return f"{self._folder}/{run}.{task}.{key.map_index}.{launch}"
