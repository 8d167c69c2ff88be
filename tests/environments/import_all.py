"""Imports each operator, sensor, hook, trigger and transfer module of the installed providers. Prints their errors."""

import ast
import importlib
import json
import re
import sysconfig
import warnings
from pathlib import Path

KINDS = {"decorators", "hooks", "notifications", "operators", "secrets", "sensors", "transfers", "triggers"}
# What a few modules need, and neither their provider nor Airflow brings.
OPTIONAL = re.compile(r"providers install|'(bson|cassandra|oracledb|pandas|plyvel)'|`mysqlclient`|\[common\.ai]")


def load(name, file):
    try:
        importlib.import_module(name)
    except Exception as error:
        if not OPTIONAL.search(str(error)):
            raise
        # Its own imports from Airflow can still be tried.
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ImportFrom) and re.match(r"airflow(?!\.providers)", node.module):
                exec(ast.unparse(node), {})


warnings.simplefilter("ignore")
packages = Path(sysconfig.get_path("purelib"))
errors = {}
for file in sorted(packages.glob("airflow/providers/**/[a-z]*.py")):
    parts = file.relative_to(packages).with_suffix("").parts
    if KINDS & set(parts[:-1]):
        errors[name := ".".join(parts)] = None
        try:
            load(name, file)
        except Exception as error:
            errors[name] = f"{type(error).__name__}: {error}"
print(json.dumps(errors))
