"""Making this process ready to test a task. It cannot be used for anything else afterwards."""

import io
import json
import os
import sys

from turnout import compat, settings
from turnout.runner import logs
from turnout.runner.ipc.protocol import TaskTest
from turnout.runner.task.in_process import InProcessTaskRunner
from turnout.runner.task_test.sandbox import Sandbox
from turnout.sdk.runtime import client
from turnout.secrets import masking


class _MaskedStream(io.TextIOWrapper):
    """Masks secrets in prints. Unlike a run, it makes no log lines of them, which would garble a debugger's prompt."""

    def __init__(self, descriptor: int) -> None:
        stream = io.BufferedWriter(io.FileIO(descriptor, "w", closefd=False))
        # It is line-buffered, or prints would appear after the log lines that follow them.
        super().__init__(stream, errors="backslashreplace", line_buffering=True)

    def write(self, text: str) -> int:
        super().write(masking.masked(text))
        return len(text)


def runner_for(test: TaskTest, sandbox: Sandbox) -> InProcessTaskRunner:
    os.environ.update(test.environment, AIRFLOW_TEST_MODE="True")
    settings.export_airflow_home()
    sys.stdout, sys.stderr = _MaskedStream(1), _MaskedStream(2)
    logs.configure()
    compat.install()
    client.connect(sandbox.handle)
    return InProcessTaskRunner.of_file(test.file, test.run, test.instance, json.loads(test.params))
