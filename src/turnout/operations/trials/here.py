"""A trial in this process, which is fit for nothing else afterwards. As a program, it serves `rendering`."""

import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from turnout import compat
from turnout.core.errors import Refusal
from turnout.core.states import TaskState
from turnout.operations.trials.planning import Trial
from turnout.operations.trials.rendering import Rendered
from turnout.operations.trials.sandbox import Sandbox
from turnout.runner import logs
from turnout.runner.forking import flush_streams
from turnout.runner.tryout import Tryout
from turnout.sdk import link

_STDOUT, _STDERR = 1, 2


def test(trial: Trial) -> tuple[TaskState, BaseException | None]:
    """The task's log goes to standard output. Gives how the task ended and, if it failed, with what."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Or prints would come after the log lines that follow them.
        sys.stdout.reconfigure(line_buffering=True)
    with _diverted(_STDERR, to=_STDOUT):
        tryout = _begin(trial)
        return tryout.run(), tryout.error


def _begin(trial: Trial) -> Tryout:
    os.environ.update(trial.environment, AIRFLOW_TEST_MODE="True")
    logs.configure()
    compat.install()
    link.connect(Sandbox(trial).answer)
    return Tryout(trial.file, trial.run, trial.instance, json.loads(trial.params))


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
    try:
        return Rendered({name: _plain(value) for name, value in _begin(trial).render().items()})
    except Refusal as refusal:
        return Rendered({}, str(refusal))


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
