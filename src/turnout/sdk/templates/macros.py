"""`macros` in templates."""

import importlib
import json as json
import time as time
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

_LATE: dict[str, Sequence[str]] = {
    "uuid": ["uuid"],
    "yaml": ["yaml"],
    "dateutil": ["dateutil", "dateutil.parser", "dateutil.relativedelta", "dateutil.tz"],
}


def __getattr__(name: str) -> Any:
    if name == "random":
        return importlib.import_module("random").random
    if name in _LATE:
        package, *_ = map(importlib.import_module, _LATE[name])
        return package
    # Python and its tools probe modules for such names, which must not set off the import of every plugin.
    if name.startswith("_"):
        raise AttributeError(name)
    from turnout.sdk.extensions import plugins

    return plugins.current().macros(name)


def ds_add(ds: str, days: int) -> str:
    return (datetime.strptime(str(ds), "%Y-%m-%d") + timedelta(days)).strftime("%Y-%m-%d") if days else str(ds)


def ds_format(ds: str, input_format: str, output_format: str) -> str:
    return datetime.strptime(str(ds), input_format).strftime(output_format)


def ds_format_locale(ds: str, input_format: str, output_format: str, locale: Any = None) -> str:
    """`output_format` is Babel's, such as "EEEE d MMMM yyyy"."""
    try:
        babel = importlib.import_module("babel.dates")
    except ModuleNotFoundError:
        raise ImportError("macros.ds_format_locale needs Babel. Install it with: pip install babel") from None
    moment = datetime.strptime(str(ds), input_format)
    return str(babel.format_datetime(moment, output_format, locale=locale or babel.LC_TIME or "en_US"))


def datetime_diff_for_humans(dt: datetime, since: datetime | None = None) -> str:
    import pendulum

    return pendulum.instance(dt).diff_for_humans(pendulum.instance(since) if since else None)
