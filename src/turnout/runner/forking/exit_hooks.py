"""What Python does when a process ends. Only a process that works for a run does it, and no process that forks."""

import atexit
import contextlib
import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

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


class PutOff:
    """Keeps the exit hooks of code that goes on working after the task's own have run."""

    def __init__(self) -> None:
        self._hooks: list[Callable[[], object]] = []

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        def collect(hook: Callable[..., object], /, *arguments: Any, **keywords: Any) -> object:
            # A module that has imported this function by name keeps it.
            if atexit.register is not collect:
                return register(hook, *arguments, **keywords)
            self._hooks.append(partial(hook, *arguments, **keywords))
            return hook

        register, atexit.register = atexit.register, collect  # type: ignore[assignment]
        try:
            yield
        finally:
            atexit.register = register

    def register(self) -> None:
        for hook in self._hooks:
            atexit.register(hook)
