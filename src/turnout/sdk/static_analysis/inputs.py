"""The values that a task takes from other tasks, and whether its code is ready for a missing one."""

import ast
import functools
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from turnout.core.facts import Input, Pull
from turnout.sdk.definition.xcom_arg import XComArg
from turnout.sdk.static_analysis.source import FunctionSource, assignment, source_of
from turnout.sdk.templates import template_fields

# With one of these arguments, xcom_pull may read from another run.
OF_OTHER_RUNS = frozenset({"dag_id", "run_id", "include_prior_dates"})
_LOOKS_AT_OTHERS = ("xcom_pull", "get_task_instance", "get_task_instances", "get_task_states", "get_ti_count")


class InputUsage(NamedTuple):
    """How one function uses its arguments and the XComs that it pulls."""

    # The names that it tests, or declares as optional.
    guarded: frozenset[str] = frozenset()
    # Whether it filters the items of a collection.
    filters: bool = False
    inputs: tuple[Input, ...] = ()
    pulls: tuple[Pull, ...] = ()
    judges_others: bool = False


def usage(function: object) -> InputUsage | None:
    source = source_of(function)
    return _usage(source) if source else None


def of_arguments(arguments: Mapping[str, object], used: InputUsage | None) -> Iterator[Input]:
    """Yields the inputs among a function's arguments. If the function cannot be read, they all count as optional."""
    sources = {name: list(template_fields.references([value])) for name, value in arguments.items()}
    # A function that tests one input for None is assumed to use the others only when they are present.
    tests_one = used is None or any(tasks and name in used.guarded for name, tasks in sources.items())
    for name, value in arguments.items():
        is_optional = tests_one or (used is not None and used.filters and not isinstance(value, XComArg))
        yield from (Input(task.task_id, is_optional) for task in sources[name])


@functools.lru_cache(maxsize=1024)
def _usage(source: FunctionSource) -> InputUsage:
    nodes = list(ast.walk(source.node))
    tested = {id(part): part for node in nodes for test in _tests(node) for part in _operands(test)}
    guarded = {part.id for part in tested.values() if isinstance(part, ast.Name)} | set(_optional_parameters(source))
    filters = any(map(_is_filter, nodes))
    if filters:
        # This covers code such as `[each for each in (left, right) if each]`.
        collections = [node for node in nodes if isinstance(node, ast.List | ast.Tuple | ast.Set)]
        tested |= {id(item): item for node in collections for item in node.elts}
        guarded |= {part.id for part in tested.values() if isinstance(part, ast.Name)}
    assigned_to = {id(each[1]): each[0] for node in nodes if (each := assignment(node))}
    # A pull that is made only on a condition may be made only when its source has run.
    conditional = {id(part) for node in nodes if isinstance(node, ast.If | ast.IfExp) for part in ast.walk(node)}
    inputs, pulls = [], []
    for node in nodes:
        if not (isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "xcom_pull"):
            continue
        keywords = {each.arg: each.value for each in node.keywords}
        match keywords.get("task_ids") or next(iter(node.args), None):
            case _ if None in keywords or len(node.args) > 1 or not OF_OTHER_RUNS.isdisjoint(keywords):
                pass
            case None | ast.Constant(None):
                pulls.append(Pull((), source.place(node)))
            case ast.Constant(str(task_id)):
                is_guarded = id(node) in tested or id(node) in conditional or assigned_to.get(id(node)) in guarded
                inputs.append(Input(task_id, is_guarded or "default" in keywords))
            case ast.List(items) | ast.Tuple(items) if len(items) > 1:
                ids = tuple(str(item.value) for item in items if isinstance(item, ast.Constant))
                pulls += [Pull(ids, source.place(node))] if ids else []
    looks = any(isinstance(node, ast.Attribute) and node.attr in _LOOKS_AT_OTHERS for node in nodes)
    raises = any(isinstance(node, ast.Raise) and node.exc and "Skip" not in ast.unparse(node.exc) for node in nodes)
    return InputUsage(frozenset(guarded), filters, tuple(inputs), tuple(pulls), looks and raises)


def _tests(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Match(test) | ast.UnaryOp(ast.Not(), test):
            return [test]
        case ast.BoolOp(_, values):
            return values
        case ast.Compare(left, [ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq()]):
            return [left]
        case ast.Call(ast.Name("isinstance" | "bool"), [value, *_]):
            return [value]
    return []


def _operands(test: ast.expr) -> list[ast.expr]:
    return [test.target, test.value] if isinstance(test, ast.NamedExpr) else [test]


def _is_filter(node: ast.AST) -> bool:
    match node:
        case ast.comprehension(ifs=[_, *_]) | ast.Call(ast.Name("filter" | "any")):
            return True
        case ast.For(body=body):
            return any(isinstance(statement, ast.If) for statement in body)
    return False


def _optional_parameters(source: FunctionSource) -> Iterator[str]:
    args = source.node.args
    positional = [*args.posonlyargs, *args.args]
    defaults = [*zip(reversed(positional), reversed(args.defaults), strict=False)]
    for parameter, default in [*defaults, *zip(args.kwonlyargs, args.kw_defaults, strict=True)]:
        if isinstance(default, ast.Constant) and default.value is None:
            yield parameter.arg
    for parameter in source.parameters:
        if parameter.annotation and re.search(r"\b(None|Optional)\b", ast.unparse(parameter.annotation)):
            yield parameter.arg
