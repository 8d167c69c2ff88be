"""Splits a large output into its items in a process of its own, so that a scheduler or a worker never holds it."""

import itertools
import os
import subprocess
import sys
from typing import IO

from turnout import interpreters
from turnout.core import values
from turnout.core.states import TaskKey
from turnout.store import xcoms
from turnout.store.db.database import Database


def split_into(file: IO[bytes], run: int, task_id: str) -> list[range]:
    """Appends the items to the file, and returns where each is."""
    start = file.seek(0, os.SEEK_END)
    argv, env = interpreters.server_command(__name__, str(run), task_id, str(file.fileno()))
    sizes = subprocess.run(argv, env=env, pass_fds=[file.fileno()], capture_output=True, check=True).stdout.split()
    return [range(*ends) for ends in itertools.pairwise(itertools.accumulate(map(int, sizes), initial=start))]


def _write_items(run: str, task_id: str, descriptor: str) -> None:
    with Database() as db, open(int(descriptor), "ab") as file:
        for item in values.items(xcoms.return_value(db, int(run), TaskKey(task_id)) or "null"):
            print(file.write(item.encode()))


if __name__ == "__main__":
    _write_items(*sys.argv[1:])
