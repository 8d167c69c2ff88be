"""Telling a task's own process from those that its code forks, which inherit our handlers and our stack."""

import os
import signal

from turnout.runner import signals
from turnout.runner.forking.children import flush_streams
from turnout.sdk import exceptions

# After these, what the task started may still be running.
CUT_SHORT = (exceptions.AirflowTaskTimeout, exceptions.AirflowTaskTerminated)


class OwnProcess:
    def __init__(self) -> None:
        self._pid = os.getpid()

    def terminate(self, *_: object) -> None:
        """A handler of SIGTERM."""
        if os.getpid() != self._pid:
            # A pool of multiprocessing expects its workers to die of the signal.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        raise exceptions.AirflowTaskTerminated("The task was told to stop.")

    def leave_if_forked(self) -> None:
        """A child that the task forked must not report in its name."""
        if os.getpid() != self._pid:
            flush_streams()
            os._exit(0)


def _die_of_sigterm() -> None:
    """A handler in Python never runs if the signal comes just as a pool's worker blocks on a lock."""
    if isinstance(getattr(signals.handler(signal.SIGTERM), "__self__", None), OwnProcess):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


os.register_at_fork(after_in_child=_die_of_sigterm)
