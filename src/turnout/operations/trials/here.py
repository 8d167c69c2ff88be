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
from turnout.core.errors import Refusal
from turnout.core.states import TaskState
from turnout.operations import hiding
from turnout.operations.trials.planning import Trial
from turnout.operations.trials.rendering import Rendered
from turnout.operations.trials.sandbox import Sandbox
from turnout.runner import logs
from turnout.runner.forking import flush_streams
from turnout.runner.tryout import Tryout
from turnout.sdk import link
from turnout.secrets import masking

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


def test(trial: Trial) -> tuple[TaskState, BaseException | None]:
    """The task's log goes to standard output. Gives how the task ended and, if it failed, with what."""
    with _diverted(_STDERR, to=_STDOUT):
        tryout = _begin(trial)
        return tryout.run(), tryout.error


def _begin(trial: Trial, *, masks_xcoms: bool = False) -> Tryout:
    os.environ.update(trial.environment, AIRFLOW_TEST_MODE="True")
    settings.export_airflow_home()
    sys.stdout, sys.stderr = _Masked(_STDOUT), _Masked(_STDERR)
    logs.configure()
    compat.install()
    link.connect(Sandbox(trial, masks_xcoms=masks_xcoms).answer)
    return Tryout.of_file(trial.file, trial.run, trial.instance, json.loads(trial.params))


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


def _render(trial: Trial) -> Rendered:
    defaults = {name: values.plain(param.default) for name, param in trial.graph.params.items() if param.default}
    hiding.mask_from_now([defaults, json.loads(trial.run.conf), json.loads(trial.params)])
    try:
        fields = _begin(trial, masks_xcoms=True).render()
        return Rendered(hiding.hidden({name: _plain(value) for name, value in fields.items()}))
    except Refusal as refusal:
        return Rendered({}, masking.masked(str(refusal)))


def _plain(value: object) -> object:
    """What JSON cannot hold is given as text."""
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False, ensure_ascii=False).encode(errors="replace"))
    except (TypeError, ValueError):
        return repr(value)


if __name__ == "__main__":
    with _diverted(_STDOUT, to=_STDERR):
        rendered = _render(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Trial))
    sys.stdout.buffer.write(msgspec.json.encode(rendered))
    flush_streams()
    # A thread that the file has started must not keep the caller waiting, nor an exit hook add to the answer.
    os._exit(0)
