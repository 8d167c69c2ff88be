"""How many instances a mapped task or group expands into, as a formula over the outputs of other tasks."""

import math
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct


class Fixed(Struct, frozen=True, tag="fixed"):
    count: int


class OutputOf(Struct, frozen=True, tag="output"):
    task_id: str


class Combined(Struct, frozen=True, tag="combined"):
    """Several arguments to expand() give a product, concat() a sum, and zip() the shortest or the longest."""

    how: Literal["product", "sum", "shortest", "longest"]
    parts: "tuple[Length, ...]"


Length = Fixed | OutputOf | Combined

_COMBINE: dict[str, Callable[[list[int]], int]] = {"product": math.prod, "sum": sum, "shortest": min, "longest": max}


def sources(length: Length) -> Iterator[str]:
    """The tasks whose outputs the length depends on."""
    if isinstance(length, OutputOf):
        yield length.task_id
    elif isinstance(length, Combined):
        for part in length.parts:
            yield from sources(part)


def evaluate(length: Length, output_length: Callable[[str], int]) -> int:
    match length:
        case Fixed(count):
            return count
        case OutputOf(task_id):
            return output_length(task_id)
        case Combined(how, parts):
            return _COMBINE[how]([evaluate(part, output_length) for part in parts])
