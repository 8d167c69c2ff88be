"""Python values to and from the tagged JSON of core/values.py. Nothing stored is ever unpickled or evaluated."""

import dataclasses
import importlib
import io
import json
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any

from turnout.core.values import TAG
from turnout.sdk.definition import dag_module
from turnout.sdk.runtime import stored_times
from turnout.secrets import masking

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
        return dumps(to_json(value))
    except RecursionError:
        raise ValueError("A value that contains itself, or is nested this deeply, cannot be stored.") from None


def dumps(node: object) -> str:
    """The stored form of what `to_json` gave."""
    stored = json.dumps(node)
    return json.dumps(_with_secrets_tagged(node)) if masking.known and masking.known_in_json(stored) else stored


def loads(stored: str | bytes) -> Any:
    """The inverse of `dumps`. It builds no object, and the secrets are plain text again."""
    return json.loads(
        stored,
        object_hook=lambda node: _secret(node) if node.get(TAG) == "secret" else node,
        parse_constant=lambda name: to_json(float(name)),
    )


def decode(stored: str) -> Any:
    return _DECODER.decode(stored)


def _tagged(kind: str, value: object, **details: object) -> dict[str, object]:
    return {TAG: kind, "value": value, **details}


def _with_secrets_tagged(node: Any) -> object:
    if isinstance(node, str) and (spans := masking.spans_in(node)):
        return _tagged("secret", node, spans=sorted(spans))
    if isinstance(node, list | tuple):
        return list(map(_with_secrets_tagged, node))
    if not isinstance(node, dict):
        return node
    if TAG in node:
        return node | {"value": _with_secrets_tagged(node["value"])}
    if any(map(masking.spans_in, node)):
        return _tagged("dict", _with_secrets_tagged(list(node.items())))
    return {key: _with_secrets_tagged(item) for key, item in node.items()}


def _secret(node: dict[str, Any]) -> str:
    text: str = node["value"]
    masking.mask_secret([each for start, end in node["spans"] for each in masking.readings(text[start:end])])
    return text


def to_json(value: Any) -> object:
    if type(value) in _PLAIN:
        return value
    if (fields := _fields(value)) is not None:
        return _tagged("object", to_json(fields), cls=_name(type(value)))
    if isinstance(value, Enum):
        return _tagged("enum", to_json(value.value), cls=_name(type(value)))
    if isinstance(value, float) and not math.isfinite(value):
        return _tagged("float", repr(float(value)))
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        # Keys become text, as in Airflow.
        pairs = {_key(key): to_json(item) for key, item in value.items()}
        return _tagged("dict", list(pairs.items())) if TAG in pairs else pairs
    for container in (tuple, set, frozenset):
        if isinstance(value, container):
            return _tagged(container.__name__, [to_json(item) for item in value])
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray | memoryview):
        return [to_json(item) for item in value]
    return _scalar_to_json(value)


def _scalar_to_json(value: Any) -> object:
    if isinstance(value, date | time | timedelta | tzinfo):
        kind, plain, details = stored_times.parts(value)
        return _tagged(kind, plain, **details)
    if isinstance(value, PurePath):
        return _tagged("path", str(value), **{} if isinstance(value, Path) else {"pure": type(value).__name__})
    if _is_instance(value, "decimal", "Decimal"):
        return _tagged("decimal", str(value))
    if _is_instance(value, "uuid", "UUID"):
        return _tagged("uuid", str(value))
    if _is_instance(value, "numpy", "datetime64") or _is_instance(value, "numpy", "timedelta64"):
        # With a fine unit, item() would give a bare number.
        plain = str(value) if value.dtype.kind == "M" else int(value.astype("int64"))
        return _tagged("numpy_time", plain, dtype=str(value.dtype))
    if _is_instance(value, "numpy", "generic"):
        return to_json(value.item())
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
    module = dag_module.current_name(module)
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
        # The first form is that of a value imported from Airflow.
        return cls.deserialize(*((value, node["version"]) if "version" in node else (value["data"], value["version"])))
    if _field_names(cls) is not None:
        return cls(**value)
    raise TypeError(f"A stored value names the class {cls.__qualname__}, which is not a dataclass or the like.")


def _path(node: dict[str, Any]) -> PurePath:
    kinds: dict[str | None, type[PurePath]] = {"PurePosixPath": PurePosixPath, "PureWindowsPath": PureWindowsPath}
    return kinds.get(node.get("pure"), Path)(node["value"])


def _numpy_time(node: dict[str, Any]) -> object:
    return importlib.import_module("numpy").array(node["value"]).astype(node["dtype"])[()]


_FROM_VALUE: dict[str, Callable[[Any], object]] = {
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "float": float,
    "backend": lambda value: value,
    "decimal": lambda text: importlib.import_module("decimal").Decimal(text),
    "uuid": lambda text: importlib.import_module("uuid").UUID(text),
    "dataframe": lambda text: importlib.import_module("pandas").read_parquet(io.BytesIO(bytes.fromhex(text))),
}
_FROM_NODE: dict[str, Callable[[dict[str, Any]], object]] = {
    "object": _object,
    "enum": _object,
    "secret": _secret,
    "path": _path,
    "numpy_time": _numpy_time,
    **stored_times.READERS,
}


def _from_json(node: dict[str, Any]) -> object:
    if TAG not in node:
        return node
    kind = node[TAG]
    return _FROM_NODE[kind](node) if kind in _FROM_NODE else _FROM_VALUE[kind](node["value"])


_DECODER = json.JSONDecoder(object_hook=_from_json)
