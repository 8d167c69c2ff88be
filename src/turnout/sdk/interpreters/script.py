"""The script in which @task.docker runs a function. It needs nothing of Turnout's in the container."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# The script's arguments are the file with the function's arguments, and the file to write its result to.
_SCRIPT = """\
import os, sys
import {pickling_library} as pickling

namespace = {{"__name__": "__task__"}}
exec(compile("from __future__ import annotations\\n" + {python_callable_source!r}, "<task>", "exec"), namespace)
call = {{"args": (), "kwargs": {{}}}}
if os.path.getsize(sys.argv[1]):
    with open(sys.argv[1], "rb") as file:
        call = pickling.load(file)
result = namespace[{python_callable!r}](*call["args"], **call["kwargs"])
with open(sys.argv[2], "wb") as file:
    if result is not None:
        pickling.dump(result, file)
"""


def write_python_script(jinja_context: Mapping[str, Any], filename: str, **_: object) -> None:
    Path(filename).write_text(_SCRIPT.format_map(jinja_context), encoding="utf-8")


def remove_task_decorator(python_source: str, task_decorator_name: str) -> str:
    """Returns the source without the decorators that only Airflow has. The name is given as "@task.docker"."""
    unwanted = {task_decorator_name.removeprefix("@"), "setup", "teardown", "task.run_if", "task.skip_if"}
    module = ast.parse(python_source)
    for node in module.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            kept = (each for each in node.decorator_list if ast.unparse(each).partition("(")[0] not in unwanted)
            node.decorator_list = list(kept)
    return ast.unparse(module)
