"""Prepares a function and its arguments for another interpreter.

The arguments are pickled, and go only to the task's own child process. Nothing that comes back is unpickled.
"""

import ast
import dataclasses
import importlib
import inspect
import io
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from types import SimpleNamespace
from typing import Any, NamedTuple

from turnout.sdk.assets.declarations import Asset
from turnout.sdk.dates import zone_name
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime.dag_run import DagRun
from turnout.sdk.runtime.xcom_pulls import MappedResults

SERIALIZERS = ("pickle", "dill", "cloudpickle")

# This is the newest pickle protocol that every supported interpreter reads.
_PROTOCOL = 4
_RUN_FIELDS = (
    *("dag_id", "run_id", "conf", "external_trigger"),
    *("logical_date", "execution_date", "data_interval_start", "data_interval_end", "run_after", "start_date"),
)


class PackedArguments(NamedTuple):
    data: bytes
    serializer: str


def definition_in(source: str) -> ast.stmt:
    tree = ast.parse(source)
    return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))


def function_source(function: Callable[..., Any]) -> str:
    """Returns the source without decorators, padded to its line numbers in the file so that tracebacks are right."""
    name = function.__name__
    if hasattr(function, "__wrapped__"):
        raise AirflowException(
            f"{name} has a decorator, which cannot go with it to another Python. Import and apply it inside {name}."
        )
    try:
        lines, first_line = inspect.getsourcelines(function)
    except OSError:
        raise AirflowException(f"The source of {name} cannot be found. Define it with `def` in a file.") from None
    # An indented function goes under `if True`, since removing the indentation would change multi-line strings.
    opening = "if True:\n" if lines[0][0].isspace() else ""
    decorator_lines = definition_in(opening + "".join(lines)).lineno - 1 - bool(opening)
    blank_lines = first_line - 1 + decorator_lines - bool(opening)
    return "\n" * blank_lines + opening + "".join(lines[decorator_lines:])


def pack_arguments(args: Collection[Any], kwargs: Mapping[str, Any], serializer: str) -> PackedArguments:
    """Uses dill or cloudpickle only where pickle fails, so that most tasks need neither installed."""
    call = (list(args), dict(kwargs))
    try:
        return _packed(call, "pickle")
    except Exception as error:
        if serializer == "pickle":
            raise _not_portable(error, 'Pass plain data, or set serializer="cloudpickle".') from None
    try:
        return _packed(call, serializer)
    except ModuleNotFoundError as error:
        raise _not_portable(error, f"Install {serializer} where Turnout is installed.") from None
    except Exception as error:
        raise _not_portable(error, "Pass plain data.") from None


def plain_entity(entity: object) -> object:
    """Returns the fields of an inlet or an outlet without its class, which the other Python may not have."""
    if isinstance(entity, Asset):
        return SimpleNamespace(**entity.serialize())
    if dataclasses.is_dataclass(entity) and not isinstance(entity, type):
        return SimpleNamespace(**dataclasses.asdict(entity))
    return str(entity)


def _not_portable(error: Exception, advice: str) -> AirflowException:
    return AirflowException(f"An argument cannot be sent to another Python ({error}). {advice}")


def _packed(value: object, serializer: str) -> PackedArguments:
    base = importlib.import_module(serializer).Pickler
    pickler = type("Pickler", (base,), {"persistent_id": lambda _, part: _portable(part)})
    stream = io.BytesIO()
    pickler(stream, _PROTOCOL).dump(value)
    return PackedArguments(stream.getvalue(), serializer)


def _portable(value: object) -> tuple[object, ...] | None:
    """Returns a form of the value that needs neither Turnout nor pendulum, or None to pickle it as usual."""
    if isinstance(value, datetime):
        library = type(value).__module__.partition(".")[0]
        if library in ("datetime", "pendulum"):
            return library, value.isoformat(), zone_name(value.tzinfo)
    if isinstance(value, MappedResults):
        return "plain", list(value)
    if isinstance(value, DagRun):
        fields = {name: getattr(value, name) for name in _RUN_FIELDS}
        return "plain", SimpleNamespace(**fields, run_type=value.run_type.value)
    return None
