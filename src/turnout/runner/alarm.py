"""A time limit on user code."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from turnout.runner import signals

# A shorter wait for a core does not extend a limit.
LEAST_EXTENSION = 0.1


@contextmanager
def raising_after(seconds: float, error: BaseException, *, allows_for_load: bool = False) -> Iterator[None]:
    """With `allows_for_load`, the time that this process spends waiting for a core does not count."""
    allowed_for = waited_for_core("self") if allows_for_load else 0.0

    def on_alarm(*_: object) -> None:
        nonlocal allowed_for
        if not allows_for_load or (more := waited_for_core("self") - allowed_for) < LEAST_EXTENSION:
            raise error
        allowed_for += more
        signal.setitimer(signal.ITIMER_REAL, more)

    signals.handle(signal.SIGALRM, on_alarm)
    # Zero would turn the timer off.
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-6))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def waited_for_core(process: int | str | None) -> float:
    """For how many seconds the process has been ready to run, but not running. Only Linux tells."""
    # In a forked process, a file object writes to many more memory pages.
    try:
        descriptor = os.open(f"/proc/{process}/schedstat", os.O_RDONLY)
        try:
            return int(os.read(descriptor, 128).split()[1]) / 1e9
        finally:
            os.close(descriptor)
    except OSError:
        return 0.0
