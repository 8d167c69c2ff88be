"""Python values to and from the tagged JSON of core/values.py. Nothing stored is ever unpickled or evaluated."""

import dataclasses
import importlib
import io
import json
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from enum import Enum
from pathlib import Path, PurePath
from typing import Any

from turnout.core.values import TAG

_PLAIN = (str, int, bool, type(None))
# A stored value names the module of its class, so a module that moves keeps its old name in stored values.
_MOVED_TO = {
    "turnout.sdk.dag_bag": "turnout.sdk.definition.dag_bag",
    "turnout.sdk.params": "turnout.sdk.definition.params",
    "turnout.sdk.providers": "turnout.sdk.extensions.providers",
}
_STORED_AS = {new: old for old, new in _MOVED_TO.items()}


def encode(value: object) -> str:
    try:
        return json.dumps(_to_json(value))
    except RecursionError:
        raise ValueError("A value that contains itself, or is nested this deeply, cannot be stored.") from None


def decode(stored: str) -> Any:
    return _DECODER.decode(stored)


def _tagged(kind: str, value: object, **details: object) -> dict[str, object]:
    return {TAG: kind, "value": value, **details}


def _to_json(value: Any) -> object:
    if type(value) in _PLAIN:
        return value
    if (fields := _fields(value)) is not None:
        return _tagged("object", _to_json(fields), cls=_name(type(value)))
    if isinstance(value, Enum):
        return _tagged("enum", _to_json(value.value), cls=_name(type(value)))
    if isinstance(value, float) and not math.isfinite(value):
        return _tagged("float", repr(float(value)))
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        # Keys become text, as in Airflow.
        pairs = {_key(key): _to_json(item) for key, item in value.items()}
        return _tagged("dict", list(pairs.items())) if TAG in pairs else pairs
    for container in (tuple, set, frozenset):
        if isinstance(value, container):
            return _tagged(container.__name__, [_to_json(item) for item in value])
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray | memoryview):
        return [_to_json(item) for item in value]
    return _scalar_to_json(value)


def _scalar_to_json(value: Any) -> object:
    if isinstance(value, datetime):
        kind = "pendulum" if _is_instance(value, "pendulum", "DateTime") else "datetime"
        return _tagged(kind, value.isoformat(), zone=getattr(value.tzinfo, "key", None))
    if isinstance(value, date | time):
        return _tagged("date" if isinstance(value, date) else "time", value.isoformat())
    if isinstance(value, timedelta):
        return _tagged("timedelta", value.total_seconds())
    if isinstance(value, PurePath):
        return _tagged("path", str(value))
    if _is_instance(value, "decimal", "Decimal"):
        return _tagged("decimal", str(value))
    if _is_instance(value, "uuid", "UUID"):
        return _tagged("uuid", str(value))
    if _is_instance(value, "numpy", "generic"):
        return _to_json(value.item())
    if _is_instance(value, "pandas", "DataFrame"):
        return _tagged("dataframe", value.to_parquet().hex())
    raise TypeError(
        f"A value of type {type(value).__qualname__} cannot be passed between tasks. Use JSON types, tuples, sets, "
        "dates, Decimals, dataclasses or DataFrames; write anything else to a file, and pass on where it is."
    )


def _key(key: object) -> str:
    if isinstance(key, str):
        return key
    if key is None or isinstance(key, int | float):
        return json.dumps(key)
    if isinstance(key, date):
        return str(key)
    raise TypeError(
        f"A dict with a key of type {type(key).__qualname__} cannot be passed between tasks. Use text keys."
    )


def _is_instance(value: object, module: str, name: str) -> bool:
    # If the module was never imported, the value cannot be one of its instances.
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _field_names(cls: Any) -> dict[str, str] | None:
    """Maps each constructor argument of a dataclass or the like to its attribute. Returns None for other classes."""
    if dataclasses.is_dataclass(cls):
        return {field.name: field.name for field in dataclasses.fields(cls) if field.init}
    if hasattr(cls, "__attrs_attrs__"):
        return {field.alias: field.name for field in cls.__attrs_attrs__ if field.init}
    if hasattr(cls, "__pydantic_fields__"):
        return {field.alias or name: name for name, field in cls.__pydantic_fields__.items()}
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return {name: name for name in cls._fields}
    return None


def _describes_itself(cls: type) -> bool:
    return hasattr(cls, "serialize") and hasattr(cls, "deserialize")


def _fields(value: Any) -> object:
    cls = type(value)
    if cls in (dict, list, tuple, float):
        return None
    if _describes_itself(cls):
        return {"data": value.serialize(), "version": getattr(cls, "__version__", 0)}
    names = _field_names(cls)
    return None if names is None else {argument: getattr(value, attribute) for argument, attribute in names.items()}


def _name(cls: type) -> list[str]:
    return [_STORED_AS.get(cls.__module__, cls.__module__), cls.__qualname__]


def find_class(module: str, qualified_name: str) -> Any:
    """Also finds a class that was defined inside a function, as those in a @dag function are."""
    found: Any = importlib.import_module(_MOVED_TO.get(module, module))
    for part in qualified_name.split("."):
        found = getattr(found, part, None)
    if isinstance(found, type) and found.__qualname__ == qualified_name:
        return found
    classes, seen = [object], set[int]()
    for cls in classes:
        if getattr(cls, "__module__", None) == module and cls.__qualname__ == qualified_name:
            return cls
        fresh = [subclass for subclass in type.__subclasses__(cls) if id(subclass) not in seen]
        seen.update(map(id, fresh))
        classes += fresh
    raise TypeError(f"The class {qualified_name} is not defined in this task. Define it at the top of its module.")


def _object(node: dict[str, Any]) -> object:
    cls, value = find_class(*node["cls"]), node["value"]
    if node[TAG] == "enum" and issubclass(cls, Enum):
        return cls(value)
    if _describes_itself(cls):
        return cls.deserialize(value["data"], value["version"])
    if _field_names(cls) is not None:
        return cls(**value)
    raise TypeError(f"A stored value names the class {cls.__qualname__}, which is not a dataclass or the like.")


def _datetime(node: dict[str, Any]) -> datetime:
    moment = datetime.fromisoformat(node["value"])
    if node["zone"]:
        import zoneinfo

        moment = moment.astimezone(zoneinfo.ZoneInfo(node["zone"]))
    if node[TAG] == "pendulum":
        import pendulum

        return pendulum.instance(moment, tz=None)
    return moment


_FROM_VALUE: dict[str, Callable[[Any], object]] = {
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "float": float,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda seconds: timedelta(seconds=seconds),
    "path": Path,
    "decimal": lambda text: importlib.import_module("decimal").Decimal(text),
    "uuid": lambda text: importlib.import_module("uuid").UUID(text),
    "dataframe": lambda text: importlib.import_module("pandas").read_parquet(io.BytesIO(bytes.fromhex(text))),
}
_FROM_NODE = {"object": _object, "enum": _object, "datetime": _datetime, "pendulum": _datetime}


def _from_json(node: dict[str, Any]) -> object:
    if TAG not in node:
        return node
    kind = node[TAG]
    return _FROM_NODE[kind](node) if kind in _FROM_NODE else _FROM_VALUE[kind](node["value"])


_DECODER = json.JSONDecoder(object_hook=_from_json)
