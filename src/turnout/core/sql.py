"""The parameters and results of SQL from DAG code, in a form that can be sent over a socket."""

import importlib
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from enum import Enum
from typing import Any, Literal

from msgspec import Struct

# A number, a string or None is sent as it is, and any other value as [kind, plain form].
Cell = Any
# What the views show in place of a secret.
HIDDEN = "***"
TABLES = (
    *("asset", "asset_dag_run_queue", "asset_event", "connection", "dag", "dag_run", "dag_tag"),
    *("dataset", "dataset_dag_run_queue", "dataset_event", "import_error", "log", "slot_pool"),
    *("task_fail", "task_instance", "variable", "xcom"),
)


class RowChange(Struct, frozen=True, array_like=True):
    """A write to one row of a view. It is held until the session commits, and then becomes an operation."""

    verb: Literal["insert", "update", "delete"]
    table: str
    key: tuple[Cell, ...]
    # What an insert or an update sets.
    values: dict[str, Cell] = {}
    # The whole row afterwards, for the session's later queries.
    row: dict[str, Cell] = {}


class SqlResult(Struct, frozen=True, tag="SqlResult"):
    """A query has columns and rows, and a write has changes."""

    columns: tuple[str, ...] | None = None
    rows: list[list[Cell]] = []
    changes: tuple[RowChange, ...] = ()
    # Warnings for the task's log.
    notices: tuple[str, ...] = ()


class SqlFailure(Struct, frozen=True, tag="SqlFailure"):
    """`kind` is the name of the exception in Python's database API."""

    kind: Literal["ProgrammingError", "IntegrityError", "OperationalError"]
    message: str


def pack(value: object) -> Cell:
    if isinstance(value, Enum):
        return pack(value.value)
    if isinstance(value, int) and value.bit_length() > 63:
        # MessagePack's integers have only 64 bits.
        return ["int", str(value)]
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, list | tuple | set | frozenset):
        return ["list" if isinstance(value, list) else "tuple", [pack(item) for item in value]]
    if isinstance(value, dict):
        return ["dict", [[key, pack(item)] for key, item in value.items()]]
    if isinstance(value, timedelta):
        return ["timedelta", value.total_seconds()]
    if isinstance(value, bytes | memoryview):
        return ["bytes", value.hex()]
    for moment in (datetime, date, time):
        if isinstance(value, moment):
            return [moment.__name__, value.isoformat()]
    for number in (int, float):
        if isinstance(value, number):
            return number(value)
    return ["decimal", str(value)] if type(value).__name__ == "Decimal" else str(value)


def unpack(cell: Cell) -> Any:
    return _UNPACKERS[cell[0]](cell[1]) if isinstance(cell, list | tuple) else cell


_UNPACKERS: dict[str, Callable[[Any], object]] = {
    "list": lambda items: [unpack(item) for item in items],
    "tuple": lambda items: tuple(map(unpack, items)),
    "dict": lambda pairs: {key: unpack(item) for key, item in pairs},
    "timedelta": lambda seconds: timedelta(seconds=seconds),
    "int": int,
    "bytes": bytes.fromhex,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "decimal": lambda text: importlib.import_module("decimal").Decimal(text),
}
