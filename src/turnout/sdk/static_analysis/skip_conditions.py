"""Whether a function that names a skip exception can raise it, given the settings of one task."""

import ast
import dis
import functools
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Enum
from types import FunctionType
from typing import Any

from turnout.sdk.static_analysis.source import UNBOUND, FunctionSource, bound_names, source_of

_COMPARISONS: dict[type, Callable[[Any, Any], object]] = {
    **dict.fromkeys([ast.Eq, ast.Is], operator.eq),
    **dict.fromkeys([ast.NotEq, ast.IsNot], operator.ne),
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class Settings:
    """What the DAG file fixes for a task: the attributes of its operator, and the arguments of its function."""

    def __init__(self, cls: type, given: Mapping[str, Any], arguments: Mapping[str, Any], *, is_mapped: bool) -> None:
        self._cls, self._given, self._arguments, self._is_mapped = cls, given, arguments, is_mapped

    def allow_skip(self, function: FunctionType, skip_names: Collection[str]) -> bool:
        """`skip_names` are the names by which the function knows skip exceptions."""
        if not (source := source_of(function)):
            return True
        body = source.node.body
        return _Reader(self._known_in(source), skip_names).reaches_skip(body if isinstance(body, list) else [body])

    def _known_in(self, source: FunctionSource) -> Callable[[ast.expr], object]:
        methods, changed = _methods_and_changed_attributes(self._cls)
        arguments: dict[str, object] = {}
        if source.function is self._given.get("python_callable"):
            arguments = _switches(source.function) | dict(self._arguments)
            for node in ast.walk(source.node):
                for name in () if isinstance(node, ast.arg) else bound_names(node):
                    arguments.pop(name, None)

        def value(node: ast.expr) -> object:
            match node:
                case ast.Name(name):
                    return arguments.get(name, UNBOUND)
                case ast.Attribute(ast.Name("self"), name) if source.function in methods and name not in changed:
                    # The operator of a mapped task is made only in a run, so a setting that is not given counts as off.
                    return self._given.get(name, getattr(self._cls, name, None if self._is_mapped else UNBOUND))
            return UNBOUND

        return value


class _Reader:
    def __init__(self, known: Callable[[ast.expr], object], skip_names: Collection[str]) -> None:
        self._known, self._skip_names = known, skip_names

    def reaches_skip(self, nodes: Iterable[ast.AST]) -> bool:
        for node in nodes:
            if self.reaches_skip(self._live_parts(node)):
                return True
            if getattr(node, "id" if isinstance(node, ast.Name) else "attr", None) in self._skip_names:
                return True
            if isinstance(node, ast.If) and (holds := self._holds(node.test)) is not None:
                taken = node.body if holds else node.orelse
                if taken and isinstance(taken[-1], ast.Return | ast.Raise):
                    break
        return False

    def _live_parts(self, node: ast.AST) -> Iterable[ast.AST]:
        match node:
            case ast.If(test, body, orelse) if (holds := self._holds(test)) is not None:
                return body if holds else orelse
            case ast.If(test, body, orelse):
                # Each is a block of its own, which an early return in the other does not end.
                return [test, ast.Module(body, []), ast.Module(orelse, [])]
            case ast.IfExp(test, body, orelse) if (holds := self._holds(test)) is not None:
                return [body if holds else orelse]
            case ast.ExceptHandler(body=body):
                return body
            case ast.Call(ast.Name("isinstance" | "issubclass")):
                return []
        return ast.iter_child_nodes(node)

    def _holds(self, test: ast.expr) -> bool | None:
        """None if the settings do not decide the test."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                return None if (holds := self._holds(operand)) is None else not holds
            case ast.BoolOp(how, parts):
                results, decisive = set(map(self._holds, parts)), isinstance(how, ast.Or)
                return decisive if decisive in results else None if None in results else not decisive
            case ast.Compare(left, [how], [right]) if type(how) in _COMPARISONS:
                one, other = self._value(left), self._value(right)
                if isinstance(how, ast.In | ast.NotIn):
                    if other in (None, [], (), set()):
                        return isinstance(how, ast.NotIn)
                    if not isinstance(other, list | tuple | set):
                        return None
                return None if UNBOUND in (one, other) else bool(_COMPARISONS[type(how)](one, other))
        return None if (value := self._value(test)) is UNBOUND else bool(value)

    def _value(self, node: ast.expr) -> Any:
        try:
            return ast.literal_eval(node)
        except ValueError:
            return value if _is_fixed(value := self._known(node)) else UNBOUND


def _is_fixed(value: object) -> bool:
    if isinstance(value, list | tuple | set):
        return all(map(_is_fixed, value))
    return value is None or isinstance(value, int | float | Enum) or (isinstance(value, str) and "{" not in value)


def _switches(function: FunctionType) -> dict[str, object]:
    """The defaults that are True or False. Another may be that of a parameter which the context fills."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    return {name: value for name, value in (defaults | (function.__kwdefaults__ or {})).items() if type(value) is bool}


@functools.lru_cache(maxsize=256)
def _methods_and_changed_attributes(cls: type) -> tuple[frozenset[FunctionType], frozenset[str]]:
    methods = frozenset(each for base in cls.__mro__ for each in vars(base).values() if type(each) is FunctionType)
    steps = (step for each in methods if each.__name__ != "__init__" for step in dis.get_instructions(each))
    return methods, frozenset(step.argval for step in steps if step.opname == "STORE_ATTR")
