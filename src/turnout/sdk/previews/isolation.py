"""Lets a copy of a user's function compute with plain data, and stops it when it reaches for anything else.

This keeps a simulation from doing a task's work. It is no defence against code that means to get out.
"""

import ast
import builtins
import contextlib
import json
import logging
import math
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NoReturn

from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.task_group import TaskGroup
from turnout.sdk.definition.xcom_arg import PlainXComArg
from turnout.sdk.static_analysis.reach import is_ours
from turnout.sdk.static_analysis.source import source_of

_PURE_BUILTINS = """abs all any bool callable dict divmod enumerate filter float format frozenset getattr hasattr int
isinstance iter len list map max min next range repr reversed round set sorted str sum tuple type zip"""
_PURE = {
    id(each)
    for each in (
        *(getattr(builtins, name) for name in _PURE_BUILTINS.split()),
        *(json.loads, json.dumps, re.compile, re.match, re.fullmatch, re.search, re.findall, re.split, re.sub),
        *vars(math).values(),
    )
}
_LOGGING = ("debug", "info", "warning", "warn", "error", "exception", "critical", "log")
_OPERATIONS = """call bool eq ne lt le gt ge hash str repr format int float index len iter contains getitem setitem
delitem setattr delattr enter add radd sub rsub mul rmul truediv rtruediv floordiv mod or ror and"""


class Withheld(BaseException):
    """A function has reached for what it may not have. Few functions catch a BaseException."""


class StandIn:
    """Takes the place of an object. It may have some attributes, and any other use of it stops the function."""

    def __init__(self, stop: Callable[[], NoReturn], attribute: Callable[[str], object] | None) -> None:
        object.__setattr__(self, "behaviour", (stop, attribute))

    def __getattribute__(self, name: str) -> object:
        stop, attribute = object.__getattribute__(self, "behaviour")
        # Jinja's sandbox looks at the class of whatever it takes an attribute from.
        if attribute and name == "__class__":
            return StandIn
        return attribute(name) if attribute and not name.startswith("__") else stop()


def _operation(name: str) -> Callable[..., object]:
    def method(self: StandIn, *args: object, **kwargs: object) -> object:
        stop, attribute = object.__getattribute__(self, "behaviour")
        if name in ("str", "repr", "format") and _is_logging(sys._getframe(1)):
            return ""
        # Functions ask `if dag_run and dag_run.conf`.
        return True if attribute and name == "bool" else stop()

    return method


def _is_logging(frame: FrameType) -> bool:
    """Whether the frame's line holds nothing but a call that logs or prints, so that its text can decide nothing."""
    if not (source := source_of(_with_code(frame.f_code))):
        return False
    statements = [each for each in ast.walk(source.node) if isinstance(each, ast.stmt)]
    around = [each for each in statements if each.lineno <= frame.f_lineno <= (each.end_lineno or 0)]
    calls = [each for each in around if _logs(each)]
    return len(calls) == 1 and all(each.lineno < calls[0].lineno for each in around if each is not calls[0])


def _logs(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Name("print"))):
            return True
        case ast.Expr(ast.Call(ast.Attribute(_, method))):
            return method in _LOGGING
    return False


def _with_code(code: CodeType) -> FunctionType:
    return FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))


for _name in _OPERATIONS.split():
    setattr(StandIn, f"__{_name}__", _operation(_name))


class _Globals(dict[str, object]):
    def __init__(self, find: Callable[[str], object], **given: object) -> None:
        super().__init__(given)
        self._find = find

    def __missing__(self, name: str) -> object:
        return self.setdefault(name, self._find(name))


class Isolation:
    """For one call. `replacements` take the place of the objects with those ids."""

    def __init__(self, replacements: Mapping[int, object]) -> None:
        self._replacements = replacements
        self._globals: dict[int, _Globals] = {}
        # The first thing that was withheld. It is kept here, since a bare `except:` swallows the exception.
        self.lacked: str | None = None

    def stop(self, name: str) -> NoReturn:
        self.lacked = self.lacked or name
        raise Withheld

    def stand_in(self, name: str, attribute: Callable[[str], object] | None = None) -> Any:
        return StandIn(partial(self.stop, name), attribute)

    def only(self, name: str, **attributes: object) -> Any:
        return self.stand_in(name, lambda each: attributes[each] if each in attributes else self.stop(f"{name}.{each}"))

    def copy(self, value: Any, name: str) -> Any:
        """Copies plain data and the user's functions, and gives a stand-in for all else."""
        kind = type(value)
        if id(value) in self._replacements:
            return self._replacements[id(value)]
        if value is None or kind in (bool, int, float, str, bytes, re.Pattern) or id(value) in _PURE:
            return value
        if kind in (list, tuple, set, frozenset):
            return kind(self.copy(each, name) for each in value)
        if kind is dict:
            return {self.copy(key, name): self.copy(each, name) for key, each in value.items()}
        if issubclass(kind, type) and issubclass(value, Exception):
            return value if _is_inert(value) else self._unraisable(name)
        if value is print or any(value is getattr(logging, each, None) for each in _LOGGING):
            return _do_nothing
        if value is logging.getLogger:
            return lambda *_: self.logger()
        if issubclass(kind, logging.Logger | logging.LoggerAdapter):
            return self.logger()
        if issubclass(kind, ModuleType):
            return self.stand_in(name, lambda each: self.copy(getattr(value, each, _ABSENT), f"{name}.{each}"))
        if issubclass(kind, BaseOperator):
            return self.only(name, task_id=value.task_id)
        if issubclass(kind, PlainXComArg):
            return self.only(name, operator=self.copy(value.operator, name))
        if issubclass(kind, TaskGroup):
            return self.only(name, group_id=value.group_id)
        if kind is partial:
            return partial(self.copy(value.func, name), *self.copy(value.args, name), **self.copy(value.keywords, name))
        return self._function(value) if kind is FunctionType and not _is_of_library(value) else self.stand_in(name)

    def logger(self) -> Any:
        return self.only("a logger", **dict.fromkeys(_LOGGING, _do_nothing))

    def _unraisable(self, name: str) -> type:
        """An `except` clause may name it, which takes a real class."""
        return type(name, (Exception,), {"__new__": lambda *_, **__: self.stop(name)})

    def _function(self, function: FunctionType) -> FunctionType:
        code, own = function.__code__, function.__globals__
        if id(own) not in self._globals:
            find = lambda name: self.copy(own.get(name, vars(builtins).get(name, _ABSENT)), name)  # noqa: E731
            self._globals[id(own)] = _Globals(find, __builtins__={"__import__": self._import})
        cells = tuple(CellType() for _ in code.co_freevars)
        for name, cell, real in zip(code.co_freevars, cells, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                cell.cell_contents = self.copy(real.cell_contents, name)
        defaults = self.copy(function.__defaults__, f"a default of {code.co_name}")
        copied = FunctionType(code, self._globals[id(own)], code.co_name, defaults, cells)
        copied.__kwdefaults__ = self.copy(function.__kwdefaults__, f"a default of {code.co_name}")
        return copied

    def _import(self, name: str, _globals: object, _locals: object, members: object, level: int) -> object:
        """Imports nothing, since an import runs code."""
        name = name if members else name.partition(".")[0]
        if not level and name in sys.modules:
            return self.copy(sys.modules[name], name)
        return self.stand_in(name, lambda each: self.stand_in(f"{name}.{each}"))


_ABSENT = object()


def _do_nothing(*args: object, **kwargs: object) -> None:
    pass


def _is_inert(exception: type[Exception]) -> bool:
    """Whether it has no methods but Python's and ours. One of a user's might send an alert as it is made."""
    foreign = (cls for cls in exception.__mro__ if not (_is_standard(cls.__module__) or is_ours(cls)))
    members = (each for cls in foreign for name, each in vars(cls).items() if name != "__weakref__")
    return all(each is None or type(each) in (bool, int, float, str, tuple) for each in members)


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def _is_of_library(function: FunctionType) -> bool:
    is_standard = _is_standard(str(function.__globals__.get("__name__")))
    return is_standard or is_ours(function) or "-packages/" in function.__code__.co_filename
