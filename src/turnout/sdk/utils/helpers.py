"""Small functions from airflow.utils that DAG files and plugins import."""

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from turnout.sdk.states import NOTSET

if TYPE_CHECKING:
    import jinja2

T = TypeVar("T")


def apply_defaults(func: T) -> T:
    """Does nothing, since every operator's __init__ gets its default_args anyway."""
    return func


def import_string(dotted_path: str) -> Any:
    module, _, name = dotted_path.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (AttributeError, ValueError):
        raise ImportError(f"{dotted_path!r} is not the path of something that a module defines.") from None


def to_boolean(text: str | None) -> bool:
    return (text or "").strip().lower() in ("true", "t", "yes", "y", "on", "1")


def chunks(items: Sequence[T], chunk_size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def exactly_one(*args: object) -> bool:
    return sum(map(bool, args)) == 1


def at_most_one(*args: object) -> bool:
    return sum(each is not NOTSET and bool(each) for each in args) <= 1


def is_container(obj: object) -> bool:
    return isinstance(obj, Iterable) and not isinstance(obj, str)


def as_tuple(obj: Any) -> tuple[Any, ...]:
    return tuple(obj) if is_container(obj) else (obj,)


def as_flattened_list(iterable: Iterable[Iterable[T]]) -> list[T]:
    return [item for part in iterable for item in part]


def partition(pred: Callable[[T], object], iterable: Iterable[T]) -> tuple[Iterator[T], Iterator[T]]:
    """Returns the items that fail the test, and then those that pass it."""
    tested = [(item, pred(item)) for item in iterable]
    return (item for item, passed in tested if not passed), (item for item, passed in tested if passed)


def reduce_in_chunks(fn: Callable[..., T], iterable: Sequence[Any], initializer: T, chunk_size: int = 0) -> T:
    return functools.reduce(fn, chunks(iterable, chunk_size or len(iterable) or 1), initializer)


def parse_template_string(template_string: str) -> "tuple[str | None, jinja2.Template | None]":
    """Returns (text, None) if the text has no placeholder, and otherwise (None, template)."""
    import jinja2

    return (None, jinja2.Template(template_string)) if "{{" in template_string else (template_string, None)


def render_template_to_string(template: "jinja2.Template", context: Mapping[str, Any]) -> str:
    return str(template.render(context))


def merge_dicts(dict1: Mapping[Any, Any], dict2: Mapping[Any, Any]) -> dict[Any, Any]:
    merged = dict(dict1)
    for key, value in dict2.items():
        both_nest = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge_dicts(merged[key], value) if both_nest else value
    return merged
