"""What all clients for metrics share: their interface, and the settings that choose and rename metrics."""

import importlib
import pkgutil
import re
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, Literal, Protocol

from turnout import settings
from turnout.core.errors import UserError

Tags = Mapping[str, object]
Backend = Literal["statsd", "otel-metrics"]

# A colon, a bar or a newline in a name would begin another metric.
_UNSAFE = re.compile(r"[^\w./-]", re.ASCII)


class Client(Protocol):
    def count(self, name: str, value: float, tags: Tags, rate: float = 1) -> None: ...
    def gauge(self, name: str, value: float, tags: Tags, delta: bool = False) -> None: ...
    def timing(self, name: str, milliseconds: float, tags: Tags) -> None: ...
    def flush(self) -> None:
        """Returns once all has been sent, or raises."""


def backends() -> list[Backend]:
    """Those that the settings turn on."""
    has_statsd = settings.flag("metrics", "statsd_on") or settings.flag("metrics", "statsd_datadog_enabled")
    chosen: dict[Backend, bool] = {"statsd": has_statsd, "otel-metrics": settings.flag("metrics", "otel_on")}
    return [name for name, is_on in chosen.items() if is_on]


def library(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(f"{error}. Install it with: pip install 'turnout[{extra}]'") from None


def imported(key: str) -> Any:
    """What a setting of [metrics] names, or None if it is empty."""
    if not (path := settings.text("metrics", key).strip()):
        return None
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"[metrics] {key} is {path}, which cannot be imported: {error}.") from None


def listed(key: str) -> list[str]:
    return [each.strip() for each in settings.text("metrics", key).split(",") if each.strip()]


def is_dialect_2() -> bool:
    return settings.integer("turnout", "dialect") == 2


def safe(text: object) -> str:
    return _UNSAFE.sub("_", str(text))


def name_filter() -> Callable[[str], str | None]:
    """Returns a function that gives the name to send a metric under, or None if it is not to be sent."""
    allowed, rename = listed("metrics_allow_list"), imported("stat_name_handler")
    entries = allowed or listed("metrics_block_list")
    is_set = settings.given("metrics", "metrics_use_pattern_match")
    are_patterns = settings.flag("metrics", "metrics_use_pattern_match") if is_set else not is_dialect_2()
    patterns = entries if are_patterns else [f"^{re.escape(each)}" for each in entries]
    try:
        searches = [re.compile(each, re.IGNORECASE).search for each in patterns]
    except re.error as error:
        raise UserError(
            f"A list of metrics in [metrics] has {error.pattern!r}, which is no pattern: {error}."
        ) from None

    def name_to_send(name: str) -> str | None:
        name = safe(rename(name) if rename else name)
        return name if any(search(name) for search in searches) == bool(allowed) else None

    return name_to_send
