"""A trial in this process, which is fit for nothing else afterwards. As a program, it serves `rendering`."""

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


class _Masked(io.TextIOWrapper):
    """Prints are not made into log lines, as they are in a run, since that would garble a debugger's prompt."""

    def __init__(self, descriptor: int) -> None:
        stream = io.BufferedWriter(io.FileIO(descriptor, "w", closefd=False))
        # Line by line, or prints would come after the log lines that follow them.
        super().__init__(stream, errors="backslashreplace", line_buffering=True)

    def write(self, text: str) -> int:
        super().write(masking.masked(text))
        return len(text)


def test(trial: TaskTest) -> tuple[TaskState, BaseException | None]:
    """The task's log goes to standard output. Gives how the task ended and, if it failed, with what."""
    with _diverted(_STDERR, to=_STDOUT):
        tryout = _begin(trial)
        return tryout.run(), tryout.error


def _begin(trial: TaskTest, *, masks_xcoms: bool = False) -> InProcessTaskRunner:
    os.environ.update(trial.environment, AIRFLOW_TEST_MODE="True")
    settings.export_airflow_home()
    sys.stdout, sys.stderr = _Masked(_STDOUT), _Masked(_STDERR)
    logs.configure()
    compat.install()
    client.connect(Sandbox(trial, masks_xcoms=masks_xcoms).answer)
    return InProcessTaskRunner.of_file(trial.file, trial.run, trial.instance, json.loads(trial.params))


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


def _render(trial: TaskTest) -> Rendered:
    defaults = {name: values.plain(param.default) for name, param in trial.graph.params.items() if param.default}
    masked_values.mask_from_now([defaults, json.loads(trial.run.conf), json.loads(trial.params)])
    try:
        fields = _begin(trial, masks_xcoms=True).render()
        return Rendered(masked_values.hidden({name: _plain(value) for name, value in fields.items()}))
    except UserError as refusal:
        return Rendered({}, masking.masked(str(refusal)))


def _plain(value: object) -> object:
    """What JSON cannot hold is given as text."""
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False, ensure_ascii=False).encode(errors="replace"))
    except (TypeError, ValueError):
        return repr(value)


if __name__ == "__main__":
    with _diverted(_STDOUT, to=_STDERR):
        rendered = _render(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=TaskTest))
    sys.stdout.buffer.write(msgspec.json.encode(rendered))
    flush_streams()
    # A thread that the file has started must not keep the caller waiting, nor an exit hook add to the answer.
    os._exit(0)
