"""The values that a function can return, as far as its text shows. Conditions are never evaluated."""

import ast
import inspect
import itertools
import math
import random
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from turnout.core.graph import Location
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.definition.task_group import TaskGroup
from turnout.sdk.definition.xcom_arg import PlainXComArg
from turnout.sdk.static_analysis.source import UNBOUND, FunctionSource, assignment, bound_names, own_nodes, source_of

UNREADABLE: Any = object()
_MOST_VALUES = 256
_DEEPEST_CALL = 4


class Return(NamedTuple):
    """One value that a function can return, and where. Lists and sets are given as tuples."""

    value: Any
    where: Location | None = None


def returns(function: object, depth: int = 0) -> list[Return]:
    source = source_of(function)
    if source is None or depth > _DEEPEST_CALL or inspect.isgeneratorfunction(source.function):
        return [Return(UNREADABLE)]
    reader, node = _ValueReader(source, depth), source.node
    if isinstance(node, ast.Lambda):
        return [Return(value, source.place(node)) for value in reader.values(node.body)]
    found = [
        Return(value, source.place(statement))
        for statement in own_nodes(node)
        if isinstance(statement, ast.Return)
        for value in (reader.values(statement.value) if statement.value else [None])
    ]
    return [*found, Return(None, source.place(node))] if _reaches_end(node.body) else found


def tests_fixed_values(function: object, fixed_parameters: Collection[str]) -> bool:
    """Whether one of the function's conditions depends only on values fixed at import, as in one made by a factory."""
    if (source := source_of(function)) is None:
        return False
    for node in own_nodes(source.node):
        if isinstance(node, ast.If | ast.IfExp | ast.Match):
            test = node.subject if isinstance(node, ast.Match) else node.test
            names = [each.id for each in ast.walk(test) if isinstance(each, ast.Name)]
            if names and all(name in fixed_parameters or isinstance(source.value(name), str | int) for name in names):
                return True
    return False


class _ValueReader:
    """Lists the values that an expression in a function can have."""

    def __init__(self, source: FunctionSource, depth: int) -> None:
        self._source = source
        self._depth = depth
        self._following: set[str] = set()

    def values(self, node: ast.expr) -> list[Any]:
        match node:
            case ast.Constant(value):
                return [value]
            case ast.IfExp(_, body, orelse):
                return self.values(body) + self.values(orelse)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return list(self._combinations(items))
            case ast.JoinedStr(parts):
                return [_joined(each) for each in self._combinations(parts)]
            case ast.FormattedValue(inner, -1, None):
                return self.values(inner)
            case ast.BinOp(left, ast.Add(), right):
                return [_joined(each) for each in self._combinations([left, right])]
            case ast.Subscript(ast.Dict(keys, choices)) if all(keys):
                return [value for choice in choices for value in self.values(choice)]
            case ast.Name(name) if self._source.is_local(name):
                return self._variable(name)
            case ast.Name(name) if self._source.file.is_constant(name) and self._source.value(name) is not UNBOUND:
                return [self._source.value(name)]
            case ast.Attribute(owner, "task_id" | "group_id" as attribute):
                task = self._object(owner)
                if isinstance(task, BaseOperator | TaskGroup):
                    return [getattr(task, attribute, UNREADABLE)]
            case ast.Call(callee, [ast.List(choices) | ast.Tuple(choices)]) if self._object(callee) is random.choice:
                return [value for choice in choices for value in self.values(choice)]
            case ast.Call(callee) if inspect.isfunction(helper := self._object(callee)):
                return [each.value for each in returns(helper, self._depth + 1)]
        return [UNREADABLE]

    def _combinations(self, nodes: Sequence[ast.expr]) -> Iterator[Any]:
        parts = [self.values(node) for node in nodes]
        if math.prod(map(len, parts)) > _MOST_VALUES:
            parts = [[UNREADABLE]]
        for combination in itertools.product(*parts):
            yield UNREADABLE if any(each is UNREADABLE for each in combination) else combination

    def _variable(self, name: str) -> list[Any]:
        everything = list(ast.walk(self._source.node))
        assigned = [each[1] for node in own_nodes(self._source.node) if (each := assignment(node)) and each[0] == name]
        if name in self._following or len(assigned) != sum(bound_names(node).count(name) for node in everything):
            return [UNREADABLE]
        self._following.add(name)
        values = [value for node in assigned for value in self.values(node)]
        self._following.remove(name)
        uses = sum(isinstance(node, ast.Name) and node.id == name for node in everything) - len(assigned)
        returned = sum(isinstance(node, ast.Return) and getattr(node.value, "id", "") == name for node in everything)
        # A list that is used in any other way may have been added to, and "" is a placeholder, not a result.
        may_change = uses > returned and any(isinstance(value, tuple) for value in values)
        return [UNREADABLE] if may_change or "" in values or len(values) > _MOST_VALUES else values

    def _object(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self._source.value(name)
            case ast.Attribute(owner, name):
                parent = self._object(owner)
                if inspect.ismodule(parent) or isinstance(parent, PlainXComArg):
                    return vars(parent).get(name, UNBOUND)
        return UNBOUND


def _joined(parts: Any) -> Any:
    return "".join(parts) if parts is not UNREADABLE and all(isinstance(part, str) for part in parts) else UNREADABLE


def _reaches_end(block: Sequence[ast.stmt]) -> bool:
    """Whether the block can end without returning or raising. In doubt it says True, which adds None to the results."""
    return all(map(_goes_on, block))


def _goes_on(statement: ast.stmt) -> bool:
    match statement:
        case ast.Return() | ast.Raise():
            return False
        case ast.If(_, body, orelse):
            return _reaches_end(body) or _reaches_end(orelse)
        case ast.Try(body, handlers, orelse, final):
            ways = [body + orelse, *(handler.body for handler in handlers)]
            return _reaches_end(final) and any(map(_reaches_end, ways))
        case ast.With(items, body):
            return _reaches_end(body) or not all(_is_open_call(item.context_expr) for item in items)
        case ast.Match(_, cases):
            last = cases[-1]
            has_default = isinstance(last.pattern, ast.MatchAs) and not last.pattern.pattern and not last.guard
            return not has_default or any(_reaches_end(case.body) for case in cases)
    return True


def _is_open_call(node: ast.expr) -> bool:
    """Any other context manager might swallow an exception, and so let the function run off its end."""
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == "open"
