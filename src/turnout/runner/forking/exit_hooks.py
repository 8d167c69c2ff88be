"""What Python does when a process ends. Only a process that works for a run does it, and no process that forks."""

import atexit
import logging

_handlers: list[object] = logging._handlerList  # type: ignore[attr-defined]
_not_ours: list[object] = []


def forget() -> None:
    """Those of the process that this one was forked from, such as a test's."""
    atexit._clear()
    _not_ours[:] = _handlers


def run() -> None:
    atexit._run_exitfuncs()
    if new := [each for each in _handlers if each not in _not_ours]:
        logging.shutdown(new)
