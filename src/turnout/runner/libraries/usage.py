"""Which libraries this process has used, and which it cannot use as they were preloaded."""

import ast
import contextlib
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from types import ModuleType

from turnout.runner.ipc.channel import Closed
from turnout.runner.ipc.protocol import Imported
from turnout.runner.libraries.preloaded import libraries
from turnout.sdk.runtime import tracebacks


def report() -> Imported | None:
    """What has been imported since the last report, each after what it needs."""
    asked, missed_at, conflict = libraries.imported, libraries.missed_at, libraries.conflict
    libraries.imported, libraries.missed_at, libraries.conflict = {}, None, None
    if not missed_at or all(asked.values()):
        return Imported(tuple(asked), conflict=conflict) if asked or conflict else None
    # Python moves a module to the end of sys.modules when its import has finished.
    names = [name for name in list(sys.modules) if name in asked and _is_installed(sys.modules.get(name))]
    return Imported(
        tuple(names), tuple(name for name in names if not asked[name]), time.monotonic() - missed_at, conflict
    )


def report_if_slow(send: Callable[[Imported], object]) -> None:
    if (libraries.missed_at or libraries.conflict) and (imported := report()):
        # The supervisor may have died, and the result must be written all the same.
        with contextlib.suppress(Closed):
            send(imported)


def is_among(name: str, packages: Collection[str]) -> bool:
    return any(name == each or name.startswith(f"{each}.") for each in packages)


def file_of(module: object) -> str | None:
    # A lazy module would load itself if it were asked for an attribute.
    path = issubclass(type(module), ModuleType) and object.__getattribute__(module, "__dict__").get("__file__")
    return path if isinstance(path, str) else None


def _is_installed(module: object) -> bool:
    if path := file_of(module):
        return not tracebacks.is_users(path)
    spec = getattr(module, "__spec__", None)
    folders = list(spec.submodule_search_locations or ()) if spec else []
    is_ours = bool(spec and spec.name.startswith("airflow"))
    return is_ours or bool(spec and spec.origin == "built-in") or not all(map(tracebacks.is_users, folders))


def later_conflict(sources: Iterable[str]) -> str | None:
    """A task may set a variable and then import a library that reads it. By then, it is too late to start again."""
    setting = (source for source in sources if "environ" in source or "putenv" in source)
    if compiled := [library for library in libraries.unused() if library.is_native]:
        for name in (name for source in setting for name in _set_in(source)):
            if reader := next((library for library in compiled if library.reads(name)), None):
                return f"{reader.name} is preloaded, but reads {name}, which the file sets"
    return None


def _set_in(source: str) -> Iterator[str]:
    """The environment variables that the code sets by name."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        named: list[ast.AST] = []
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            named = [node.slice] if ast.unparse(node.value).endswith("environ") else []
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_SETTERS):
            named = list(ast.walk(node))
        for each in named:
            if isinstance(name := getattr(each, "value" if isinstance(each, ast.Constant) else "arg", None), str):
                yield name


_SETTERS = ("environ.setdefault", "environ.update", "putenv")
