"""The program that `turnout tasks test` becomes, so that the task has the command's terminal and signals.

Its first argument is the descriptor of a file with the TaskTest. A second one asks for a post mortem.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import msgspec

from turnout.core.errors import UserError
from turnout.core.states import TaskState
from turnout.runner.forking.children import flush_streams
from turnout.runner.ipc.protocol import TaskTest
from turnout.runner.script import backend
from turnout.runner.task_test.sandbox import Sandbox
from turnout.runner.task_test.set_up import runner_for

_STDOUT, _STDERR = 1, 2


def main(test: TaskTest, *, post_mortem: bool) -> int | str:
    """Returns what to exit with. The task's log goes to standard output."""
    try:
        with _diverted(_STDERR, to=_STDOUT):
            runner = runner_for(test, Sandbox(test, partial(backend.request_in_run, test.run.id, test.graph)))
            state = runner.run()
    except UserError as error:
        return str(error)
    print(f"{test.instance.key} ended as {state}. Nothing was stored.", file=sys.stderr)
    if runner.error and post_mortem:
        import pdb

        pdb.post_mortem(runner.error.__traceback__)
    return int(state is TaskState.FAILED)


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


if __name__ == "__main__":
    with open(int(sys.argv[1]), "rb") as given:
        task_test = msgspec.msgpack.decode(given.read(), type=TaskTest)
    sys.exit(main(task_test, post_mortem=bool(sys.argv[2:])))
