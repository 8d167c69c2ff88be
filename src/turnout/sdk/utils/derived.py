"""An attribute that is computed on each read, until someone assigns to it."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class derived(Generic[T]):
    """Unlike a property, it lets users' code and tests assign to it, as they can in Airflow."""

    def __init__(self, read: Callable[[Any], T]) -> None:
        self._read = read
        self.__doc__ = read.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        return self if instance is None else self._read(instance)  # type: ignore[return-value]
