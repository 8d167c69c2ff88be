"""The `format`s of JSON Schema. jsonschema checks most only if some other package happens to be installed."""

import re
import sys
from collections.abc import Callable
from datetime import datetime, time
from functools import cache, partial

from jsonschema import FormatChecker

_TIME = r"\d\d:\d\d:\d\d(\.\d+)?"
_OFFSET = r"(Z|[+-]\d\d:[0-5]\d)"
_AMOUNT = r"\d+([.,]\d+)?"
_DATE_PARTS, _TIME_PARTS = ("".join(f"({_AMOUNT}{unit})?" for unit in units) for units in ("YMWD", "HMS"))
_LABEL = r"(?!-)[a-zA-Z0-9-]{1,63}(?<!-)"
_SCHEME = r"[a-zA-Z][a-zA-Z0-9+.-]*:"
_IN_URI = r"[\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9a-fA-F]{2}"
# A repeat that never gives back needs no memory for each character. Python 3.10 has none.
_MANY = "*+" if sys.version_info >= (3, 11) else "*"
_POINTER = rf"(/([^/~]|~[01]){_MANY}){_MANY}"

EXAMPLES = {
    "date": "2026-01-31",
    "date-time": "2026-01-31T09:30:00Z or 2026-01-31T09:30:00+01:00",
    "time": "09:30:00",
    "duration": "PT15M or P1DT12H",
    "uri": "https://example.com/path",
}
_PATTERNS = {
    "duration": rf"[+-]?P(?!$){_DATE_PARTS}(T(?!$){_TIME_PARTS})?",
    "hostname": rf"(?=.{{1,253}}\.?$){_LABEL}(\.{_LABEL})*\.?",
    "email": r"[^@\s]+@[^@\s]+",
    "idn-email": r"[^@\s]+@[^@\s]+",
    "uri": rf"{_SCHEME}({_IN_URI}){_MANY}",
    "uri-reference": rf"({_IN_URI}){_MANY}",
    "iri": rf"{_SCHEME}({_IN_URI}|[^\0-\x9f]){_MANY}",
    "iri-reference": rf"({_IN_URI}|[^\0-\x9f]){_MANY}",
    "uri-template": r"([^{}\s]|\{[+#./;?&]?[\w.%:*,]+\})" + _MANY,
    "json-pointer": _POINTER,
    "relative-json-pointer": rf"(0|[1-9]\d*)(#|{_POINTER})",
}
# jsonschema checks these with the standard library alone.
_ALWAYS_CHECKED = ("date", "ipv4", "ipv6", "regex", "uuid")


def _matches(pattern: str, text: str) -> object:
    return re.fullmatch(pattern, text, re.ASCII)


def _plain(text: str) -> str:
    """Python 3.10 reads neither Z nor most fractions of a second."""
    return re.sub(r"\.\d+", "", text.upper()).replace("Z", "+00:00")


def _date_time(text: str) -> object:
    return _matches(rf"\d{{4}}-\d\d-\d\dT{_TIME}{_OFFSET}", text.upper()) and datetime.fromisoformat(_plain(text))


def _time(text: str) -> object:
    """Airflow's form gives a time without an offset."""
    return _matches(f"{_TIME}{_OFFSET}?", text.upper()) and time.fromisoformat(_plain(text))


def _international_hostname(text: str) -> object:
    return _matches(_PATTERNS["hostname"], text.encode("idna").decode())


def _only_for_text(check: Callable[[str], object], value: object) -> bool:
    return not isinstance(value, str) or bool(check(value))


@cache
def checker(is_default: bool) -> FormatChecker:
    """A default is checked for few formats, since a file with `Param("", format="uri")` loads in Airflow."""
    formats = FormatChecker(_ALWAYS_CHECKED)
    own: dict[str, Callable[[str], object]] = {name: partial(_matches, each) for name, each in _PATTERNS.items()}
    own |= {"date-time": _date_time, "time": _time, "idn-hostname": _international_hostname}
    for name, check in ({"time": _time, "email": lambda text: "@" in text} if is_default else own).items():
        formats.checks(name, raises=ValueError)(partial(_only_for_text, check))
    return formats
