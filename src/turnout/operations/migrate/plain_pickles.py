"""Airflow 2 keeps a run's conf as a pickle. This reads the plain data in one, and can build nothing else."""

import pickletools
from typing import Any

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "LONG4", "BINFLOAT"),
    *("SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"),
}
_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


def read(data: bytes) -> Any:
    """Raises ValueError for anything but None, booleans, numbers, text, lists, tuples and dicts."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def take(count: int | None = None) -> list[Any]:
        """With no count, all since the last mark."""
        start = marks.pop() if count is None else len(stack) - count
        taken, stack[start:] = stack[start:], []
        return taken

    try:
        for opcode, argument, _ in pickletools.genops(data):
            match name := opcode.name:
                case "PROTO" | "FRAME" | "STOP":
                    pass
                case "MARK":
                    marks.append(len(stack))
                case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                    memo[len(memo) if argument is None else argument] = stack[-1]
                case "BINGET" | "LONG_BINGET":
                    stack.append(memo[argument or 0])
                case "EMPTY_DICT" | "EMPTY_LIST":
                    stack.append({} if name == "EMPTY_DICT" else [])
                case "APPEND" | "APPENDS":
                    items = take(1 if name == "APPEND" else None)
                    stack[-1].extend(items)
                case "SETITEM" | "SETITEMS":
                    items = take(2 if name == "SETITEM" else None)
                    stack[-1].update(zip(items[::2], items[1::2], strict=True))
                case _ if name == "TUPLE" or name in _TUPLES:
                    stack.append(tuple(take(_TUPLES.get(name))))
                case _ if name in _LITERALS or name in _CONSTANTS:
                    stack.append(_CONSTANTS.get(name, argument))
                case _:
                    raise ValueError(f"It holds more than plain data: {name}.")
        return stack.pop()
    except (LookupError, AttributeError, TypeError) as error:
        raise ValueError("It is damaged.") from error
