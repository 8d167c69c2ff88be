"""Running a task test with this process's terminal."""

import os
import tempfile
from typing import NoReturn

import msgspec

from turnout import dag_sources, interpreters
from turnout.runner.ipc.protocol import TaskTest


def become(test: TaskTest, *, post_mortem: bool) -> NoReturn:
    """Replaces this process with one in the source's interpreter, which exits with 1 if the task fails."""
    with tempfile.TemporaryFile() as file:
        file.write(msgspec.msgpack.encode(test))
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        arguments = [str(file.fileno()), *(["post-mortem"] if post_mortem else [])]
        interpreter = (dag_sources.named(test.file.source) or dag_sources.default()).interpreter
        interpreters.runtime_command(interpreter, "turnout.runner.script.task_test", *arguments).execute()
