"""Signal handling for a task's process.

The `signal` module converts to and from enums, which costs a forked process more than the calls themselves.
"""

import _signal  # type: ignore[import-not-found]
from collections.abc import Callable, Iterable

DEFAULT: int = _signal.SIG_DFL

handle: Callable[[int, Callable[..., object] | int], object] = _signal.signal
handler: Callable[[int], object] = _signal.getsignal
mask: Callable[[int, Iterable[int]], set[int]] = _signal.pthread_sigmask
