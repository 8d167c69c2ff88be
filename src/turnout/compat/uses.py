"""Finds where the files that this process has imported use a name that cannot work in Turnout.

It reads their text, so it also finds an import inside a function, which would otherwise fail only in a run.
"""

import ast
import re
import sys
from collections.abc import Iterator

from turnout.compat import finder
from turnout.compat.table import MODULES
from turnout.core.facts import Unavailable
from turnout.core.graph import Location
from turnout.sdk.runtime import tracebacks
from turnout.sdk.static_analysis.source import text_of

_WHY = {
    f"{module}.{name}": source.why for module, names in MODULES.items() for name, source in names.items() if source.why
}
_LAST_WORDS = {name.rpartition(".")[2] for name in _WHY}


def unavailable_names() -> tuple[Unavailable, ...]:
    files = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
    own = {file for file in files if isinstance(file, str) and file.endswith(".py") and tracebacks.is_users(file)}
    # A team's helpers may be an installed package. Providers are left out: they need these only in Airflow's servers.
    installed = {file for file in finder.importers_of_placeholders if "/airflow/providers/" not in file}
    return tuple(found for file in sorted(own | installed) for found in _in_file(file))


def _in_file(path: str) -> list[Unavailable]:
    text = text_of(path)
    if "airflow" not in text or _LAST_WORDS.isdisjoint(re.findall(r"\w+", text)):
        return []
    try:
        nodes = list(_running(ast.parse(text)))
    except (SyntaxError, ValueError):
        return []
    imported = [(local, name, node.lineno) for node in nodes for local, name in _imports(node)]  # type: ignore[attr-defined]
    meanings = {local: name for local, name, _ in imported}
    named = [(line, name) for _, name, line in imported]
    named += [(node.lineno, _dotted(node, meanings)) for node in nodes if isinstance(node, ast.Attribute)]
    first_lines = {name: line for line, name in sorted(named, reverse=True) if name in _WHY}
    return [Unavailable(name, _WHY[name], Location(path, line)) for name, line in reversed(first_lines.items())]


def _running(node: ast.AST) -> Iterator[ast.AST]:
    """Yields every node below this one, except those in `if TYPE_CHECKING` blocks."""
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):  # type: ignore[attr-defined]
        yield child
        yield from _running(child)


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Yields each name that an import statement binds, with the full dotted name that it stands for."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
    elif isinstance(node, ast.ImportFrom) and not node.level:
        yield from ((alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names)


def _dotted(node: ast.expr, meanings: dict[str, str]) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value, meanings)}.{node.attr}"
    return meanings.get(node.id, "") if isinstance(node, ast.Name) else ""
