"""Tells a task's own process from the children that its code forks, which inherit our handlers and our stack."""

import os
import signal

from turnout.runner import signals
from turnout.runner.forking.children import flush_streams
from turnout.sdk import exceptions

# After these exceptions, processes that the task started may still be running.
CUT_SHORT = (exceptions.AirflowTaskTimeout, exceptions.AirflowTaskTerminated)


class OwnProcess:
    def __init__(self) -> None:
        self._pid = os.getpid()

    def terminate(self, *_: object) -> None:
        """Handles SIGTERM."""
        if os.getpid() != self._pid:
            # A multiprocessing pool expects its workers to die of the signal.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        raise exceptions.AirflowTaskTerminated("The task was told to stop.")

    def leave_if_forked(self) -> None:
        """Exits a child that the task forked, which must not send a result in the task's name."""
        if os.getpid() != self._pid:
            flush_streams()
            os._exit(0)


def _die_of_sigterm() -> None:
    """Restores the default in a child: a Python handler misses a signal that comes as a pool's worker takes a lock."""
    if isinstance(getattr(signals.handler(signal.SIGTERM), "__self__", None), OwnProcess):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


os.register_at_fork(after_in_child=_die_of_sigterm)
