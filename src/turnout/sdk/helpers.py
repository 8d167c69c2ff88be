"""Small functions from airflow.utils that DAG files and plugins import."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def apply_defaults(func: T) -> T:
    """Every operator's __init__ gets its default_args without it."""
    return func


def import_string(dotted_path: str) -> Any:
    module, _, name = dotted_path.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (AttributeError, ValueError):
        raise ImportError(f"{dotted_path!r} is not the path of something that a module defines.") from None


def chunks(items: Sequence[T], chunk_size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def exactly_one(*args: object) -> bool:
    return sum(map(bool, args)) == 1


def merge_dicts(dict1: Mapping[Any, Any], dict2: Mapping[Any, Any]) -> dict[Any, Any]:
    merged = dict(dict1)
    for key, value in dict2.items():
        both_nest = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge_dicts(merged[key], value) if both_nest else value
    return merged
