"""The script that the other Python runs. It needs only the standard library, of Python 3.7 or later.

Its argument is a folder. There it reads `request.json` and `arguments`, and writes `outcome.json`: an `error`, or
the function's `result` in the tagged JSON of core/values.py.
"""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import json
import linecache
import math
import os
import pickle
import sys
import traceback
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from types import CoroutineType, ModuleType
from typing import Any
from uuid import UUID

TAG = "__turnout__"


class NotPortable(Exception):
    """A value cannot cross between the two interpreters."""


def main(folder: Path) -> int:
    request = json.loads((folder / "request.json").read_text("utf-8"))
    sys.path += request["import_from"]
    try:
        function = _define(request)
        args, kwargs = _read_arguments(folder / "arguments", request["serializer"])
        result = function(*args, **kwargs)
        if isinstance(result, CoroutineType):
            result = importlib.import_module("asyncio").run(result)
        outcome = {"result": _to_json(result)}
    except NotPortable as error:
        outcome = {"error": str(error)}
    except Exception as error:
        # This frame is left out of the traceback.
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        outcome = {"error": _explained(error)}
    (folder / "outcome.json").write_text(json.dumps(outcome), "utf-8")
    return int("error" in outcome)


def _define(request: dict[str, Any]) -> Any:
    source, file = request["source"], request["file"]
    # An entry with no mtime is never checked against the disk, so tracebacks show the text that ran.
    linecache.cache[file] = (len(source), None, [f"{line}\n" for line in source.split("\n")], file)
    module = sys.modules["__main__"] = ModuleType("__main__")
    if request["dag_module"]:
        # dill imports the module in which a lambda was written, and the DAG file cannot be imported here.
        sys.modules[request["dag_module"]] = module
    # In Airflow, functions can use these names without importing them.
    vars(module).update(os=os, sys=sys, virtualenv_string_args=request["string_args"])
    # The code inherits this file's `from __future__ import annotations`, so annotations need no imports.
    exec(compile(source, file, "exec"), vars(module))
    return getattr(module, request["name"])


def _explained(error: Exception) -> str:
    text = f"{type(error).__name__}: {error}"
    if type(error) is NameError:
        return f"{text}. The function runs without the rest of its file: import or define that name inside it."
    return text


def _read_arguments(file: Path, serializer: str) -> Any:
    try:
        base = getattr(importlib.import_module(serializer), "Unpickler", pickle.Unpickler)
        unpickler = type("Unpickler", (base,), {"persistent_load": lambda _, portable: _rebuilt(*portable)})
        with file.open("rb") as stream:
            return unpickler(stream).load()
    except Exception as error:
        raise NotPortable(
            f"Its arguments cannot be rebuilt there ({type(error).__name__}: {error}). Pass plain data, or objects "
            "of classes that both interpreters can import."
        ) from None


def _rebuilt(kind: str, value: Any, zone: str | None = None) -> Any:
    if kind == "plain":
        return value
    moment = datetime.fromisoformat(value)
    # If the zone's rules or pendulum are missing here, the result is still the right moment.
    with contextlib.suppress(ImportError, KeyError):
        if zone:
            moment = moment.astimezone(importlib.import_module("zoneinfo").ZoneInfo(zone))
    with contextlib.suppress(ImportError):
        if kind == "pendulum":
            return importlib.import_module("pendulum").instance(moment, tz=None)
    return moment


def _tagged(kind: str, value: object, **details: object) -> dict[str, object]:
    return {TAG: kind, "value": value, **details}


def _to_json(value: Any) -> Any:
    # Enums and dataclasses become plain values, since the task's own interpreter may not have their classes.
    if isinstance(value, Enum):
        return _to_json(value.value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _to_json({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if isinstance(value, float) and not math.isfinite(value):
        return _tagged("float", repr(float(value)))
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        return _tagged("dict", [[_to_json(key), _to_json(item)] for key, item in value.items()])
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    for container in (tuple, set, frozenset):
        if isinstance(value, container):
            return _tagged(container.__name__, [_to_json(item) for item in value])
    return _scalar_to_json(value)


def _scalar_to_json(value: Any) -> Any:
    library = type(value).__module__.partition(".")[0]
    if isinstance(value, datetime):
        kind = "pendulum" if library == "pendulum" else "datetime"
        return _tagged(kind, value.isoformat(), zone=getattr(value.tzinfo, "key", None))
    if isinstance(value, (date, time)):
        return _tagged("date" if isinstance(value, date) else "time", value.isoformat())
    if isinstance(value, timedelta):
        return _tagged("timedelta", value.total_seconds())
    for cls, kind in ((PurePath, "path"), (Decimal, "decimal"), (UUID, "uuid")):
        if isinstance(value, cls):
            return _tagged(kind, str(value))
    if library == "numpy" and isinstance(value, sys.modules["numpy"].generic):
        return _to_json(value.item())
    raise NotPortable(
        f"It returned a value of type {type(value).__qualname__}, which cannot be passed between tasks. Use JSON "
        "types, tuples, sets, dates or Decimals; write anything else to a file or a table, and return where it is."
    )


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
