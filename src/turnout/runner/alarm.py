"""A time limit on user code."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def raising_after(seconds: float, error: BaseException) -> Iterator[None]:
    def on_alarm(*_: object) -> None:
        raise error

    signal.signal(signal.SIGALRM, on_alarm)
    # Zero would turn the timer off.
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-6))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
