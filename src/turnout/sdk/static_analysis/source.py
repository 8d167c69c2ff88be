"""Finds the syntax tree of a function in memory, and the values of its names."""

import ast
import contextlib
import functools
import linecache
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType
from typing import Any

from turnout.core.graph import Location

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
UNBOUND: Any = object()


class SourceFile:
    def __init__(self, text: str) -> None:
        self.tree = ast.parse(text)
        self._definitions: dict[tuple[str, int], list[Definition]] = defaultdict(list)
        self._bindings: Counter[str] = Counter()
        self._texts: set[str] = set()
        self.keywords: dict[int, set[str]] = defaultdict(set)
        for node in ast.walk(self.tree):
            self._bindings.update(bound_names(node))
            if isinstance(node, ast.Lambda):
                self._definitions["<lambda>", node.lineno].append(node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                self._definitions[node.name, min(each.lineno for each in [node, *node.decorator_list])].append(node)
            elif isinstance(node, ast.Call):
                self.keywords[node.lineno].update(each.arg for each in node.keywords if each.arg)
            elif (assigned := assignment(node)) and isinstance(assigned[1], ast.Constant):
                self._texts.add(assigned[0])

    def definition(self, code: CodeType) -> Definition | None:
        found = self._definitions.get((code.co_name, code.co_firstlineno), [])
        if sys.version_info >= (3, 11) and len(found) > 1:
            # Lambdas on one line are told apart by where their instructions come from, which Python 3.10 does not say.
            starts = {(line, column) for line, _, column, end in code.co_positions() if column or end}
            found = [each for each in found if isinstance(each, ast.Lambda) and starts and _spans(each.body, starts)]
        return found[0] if len(found) == 1 else None

    def is_constant(self, name: str) -> bool:
        """Whether the name is bound once in the file, to a literal. A computed value may differ at the next import."""
        return name in self._texts and self._bindings[name] == 1


@dataclass(frozen=True)
class FunctionSource:
    function: FunctionType
    node: Definition
    file: SourceFile

    @property
    def parameters(self) -> list[ast.arg]:
        args = self.node.args
        return [*args.posonlyargs, *args.args, *args.kwonlyargs, *filter(None, [args.vararg, args.kwarg])]

    def place(self, node: ast.expr | ast.stmt) -> Location:
        return Location(self.function.__code__.co_filename, node.lineno)

    def is_local(self, name: str) -> bool:
        return name in self.function.__code__.co_varnames or name in self.function.__code__.co_cellvars

    def value(self, name: str) -> Any:
        """Returns the value of a name from outside the function, now that the file has been imported."""
        return UNBOUND if self.is_local(name) else outer_value(self.function, name)


def source_of(function: object) -> FunctionSource | None:
    while isinstance(function, functools.partial | MethodType):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    if not isinstance(function, FunctionType):
        return None
    file = _parsed(text_of(function.__code__.co_filename))
    node = file and file.definition(function.__code__)
    return FunctionSource(function, node, file) if file and node else None


def keywords_at(where: Location) -> set[str]:
    """The names of the arguments that are written out in the calls which begin at that line."""
    file = _parsed(text_of(where.file))
    return file.keywords.get(where.line, set()) if file else set()


def text_of(path: str) -> str:
    return "".join(linecache.getlines(path))


def outer_value(function: FunctionType, name: str) -> Any:
    if name not in function.__code__.co_freevars:
        return function.__globals__.get(name, UNBOUND)
    assert function.__closure__
    with contextlib.suppress(ValueError):
        return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
    return UNBOUND


def own_nodes(definition: Definition) -> Iterator[ast.AST]:
    """Yields the function's nodes in source order, without the contents of nested functions and classes."""
    stack: list[ast.AST] = [definition.body] if isinstance(definition, ast.Lambda) else [*reversed(definition.body)]
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, Definition | ast.ClassDef):
            stack += reversed(list(ast.iter_child_nodes(node)))


def assignment(node: ast.AST) -> tuple[str, ast.expr] | None:
    match node:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            return name, value
    return None


def bound_names(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
            return [name]
        case ast.alias(name, alias):
            return [alias or name.partition(".")[0]]
        case ast.Global(names) | ast.Nonlocal(names):
            return names
    # This covers definitions, `except ... as`, and the captures of `match`.
    return [bound for field in ("name", "rest") if isinstance(bound := getattr(node, field, None), str)]


@functools.lru_cache(maxsize=64)
def _parsed(text: str) -> SourceFile | None:
    try:
        return SourceFile(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _spans(node: ast.expr, starts: set[tuple[int | None, int | None]]) -> bool:
    first, last = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    return any(first <= (line or 0, column or 0) < last for line, column in starts)
