"""Testing a task in this process, which cannot be reused afterwards. As a program, it renders for `templates`."""

import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from turnout import compat, settings
from turnout.core import values
from turnout.core.errors import UserError
from turnout.core.states import TaskState
from turnout.operations.task_test.plan import TaskTest
from turnout.operations.task_test.sandbox import Sandbox
from turnout.operations.task_test.templates import Rendered
from turnout.runner import logs
from turnout.runner.forking.children import flush_streams
from turnout.runner.task.in_process import InProcessTaskRunner
from turnout.sdk.runtime import client
from turnout.secrets import masked_values, masking

_STDOUT, _STDERR = 1, 2


class _MaskedStream(io.TextIOWrapper):
    """Masks secrets in prints. Unlike a run, it makes no log lines of them, which would garble a debugger's prompt."""

    def __init__(self, descriptor: int) -> None:
        stream = io.BufferedWriter(io.FileIO(descriptor, "w", closefd=False))
        # It is line-buffered, or prints would appear after the log lines that follow them.
        super().__init__(stream, errors="backslashreplace", line_buffering=True)

    def write(self, text: str) -> int:
        super().write(masking.masked(text))
        return len(text)


def test(task_test: TaskTest) -> tuple[TaskState, BaseException | None]:
    """Returns the task's final state and, if it failed, the exception. The task's log goes to standard output."""
    with _diverted(_STDERR, to=_STDOUT):
        runner = _begin(task_test)
        return runner.run(), runner.error


def _begin(task_test: TaskTest, *, masks_xcoms: bool = False) -> InProcessTaskRunner:
    os.environ.update(task_test.environment, AIRFLOW_TEST_MODE="True")
    settings.export_airflow_home()
    sys.stdout, sys.stderr = _MaskedStream(_STDOUT), _MaskedStream(_STDERR)
    logs.configure()
    compat.install()
    client.connect(Sandbox(task_test, masks_xcoms=masks_xcoms).handle)
    return InProcessTaskRunner.of_file(task_test.file, task_test.run, task_test.instance, json.loads(task_test.params))


@contextmanager
def _diverted(descriptor: int, *, to: int) -> Iterator[None]:
    saved = os.dup(descriptor)
    os.dup2(to, descriptor)
    try:
        yield
    finally:
        flush_streams()
        os.dup2(saved, descriptor)
        os.close(saved)


def _render(task_test: TaskTest) -> Rendered:
    defaults = {name: values.plain(param.default) for name, param in task_test.graph.params.items() if param.default}
    masked_values.mask_from_now([defaults, json.loads(task_test.run.conf), json.loads(task_test.params)])
    try:
        fields = _begin(task_test, masks_xcoms=True).render()
        return Rendered(masked_values.hidden({name: _plain(value) for name, value in fields.items()}))
    except UserError as error:
        return Rendered({}, masking.masked(str(error)))


def _plain(value: object) -> object:
    """Converts a value to plain JSON, with text for what JSON cannot hold."""
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False, ensure_ascii=False).encode(errors="replace"))
    except (TypeError, ValueError):
        return repr(value)


if __name__ == "__main__":
    with _diverted(_STDOUT, to=_STDERR):
        rendered = _render(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=TaskTest))
    sys.stdout.buffer.write(msgspec.json.encode(rendered))
    flush_streams()
    # Exit at once: the DAG file's threads must not keep the caller waiting, nor its exit hooks add to the output.
    os._exit(0)
