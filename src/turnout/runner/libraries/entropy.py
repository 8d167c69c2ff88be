"""Random generators that a library seeds when it is imported. Each fork has to seed them anew."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

_reseeders: dict[Callable[[], object], None] = {}


@dataclass
class Draws:
    # For each generator that was seeded at random, what does that again.
    reseeders: dict[object, Callable[[], object]] = field(default_factory=dict)
    # A module that kept random bytes, or made a temporary folder, which every fork would share.
    kept_by: str | None = None


def adopt(reseeders: Iterable[Callable[[], object]], *, reseeding: bool = True) -> None:
    for each in reseeders:
        if reseeding:
            each()
        _reseeders[each] = None


def reseed() -> None:
    """Python does it only for its own global generator."""
    for each in _reseeders:
        each()


@contextmanager
def watching() -> Iterator[Draws]:
    """A library may keep one of these functions, so each goes on working afterwards."""
    import random

    draws, seed, urandom = Draws(), random.Random.seed, os.urandom

    def noting_seed(generator: random.Random, a: Any = None, *arguments: Any, **keywords: Any) -> None:
        draws.reseeders.pop(generator, None)
        if a is None:
            draws.reseeders[generator] = lambda: seed(generator)
        seed(generator, a, *arguments, **keywords)

    def noting_urandom(size: int, /) -> bytes:
        if is_on and (module := _being_imported()) not in _HARMLESS:
            draws.kept_by = draws.kept_by or module
        return urandom(size)

    def noting_mkdir(*arguments: Any, **keywords: Any) -> None:
        frame = sys._getframe()
        while is_on and frame.f_back and frame.f_code.co_name != "<module>":
            if (frame := frame.f_back).f_code.co_name == "mkdtemp":
                draws.kept_by = draws.kept_by or _being_imported()
        mkdir(*arguments, **keywords)

    is_on = True
    mkdir, os.mkdir = os.mkdir, noting_mkdir
    had_numpy, state = "numpy.random" in sys.modules, random.getstate()
    random.Random.seed, os.urandom = noting_seed, noting_urandom  # type: ignore[assignment, method-assign]
    random._urandom = noting_urandom  # type: ignore[attr-defined]
    try:
        yield draws
    finally:
        random.Random.seed, os.urandom = seed, urandom  # type: ignore[method-assign]
        is_on, os.mkdir = False, mkdir
        random._urandom = urandom  # type: ignore[attr-defined]
        if random.getstate() != state:
            draws.kept_by = draws.kept_by or "a library that uses the global generator"
        if not had_numpy and (numpy := sys.modules.get("numpy.random")):
            draws.reseeders[numpy] = numpy.seed


_HARMLESS = (
    # Its keys only have to differ from each other within one process.
    "opentelemetry.context",
    # It keeps a key for talking to its own children.
    "multiprocessing.process",
    # It draws the examples in its docstrings.
    "scipy.stats._new_distributions",
    # These seed what each fork seeds anew.
    *("numpy.random", __name__),
)


def _being_imported() -> str:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name != "<module>" and not _draws_for_itself(frame):
        frame = frame.f_back
    name = str(frame.f_globals.get("__name__"))
    return "numpy.random" if name.startswith("numpy.random.") else name


def _draws_for_itself(frame: FrameType) -> bool:
    """Whether the draw counts as one of the function's module, whichever module has called it."""
    return frame.f_code is adopt.__code__ or frame.f_globals.get("__name__") == "opentelemetry.context"
