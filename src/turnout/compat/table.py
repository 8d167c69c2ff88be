"""The table from Airflow's modules to ours.

A row of it maps Airflow modules (without `airflow.`, and `standard.` for `providers.standard.`) to what they hold:
modules of `turnout.sdk`, or others by their full path, each with names.
`Old=New` gives a name another spelling, and `*` gives all of them.
"""

import importlib
from collections import defaultdict
from typing import Any, NamedTuple

from turnout.compat.paths import authoring, providers, retired, schedules, standard
from turnout.sdk.provider_names import FAMILIES


class Source(NamedTuple):
    module: str
    name: str

    def load(self) -> Any:
        return getattr(importlib.import_module(self.module), self.name)


EVERYTHING = "*"


def _full_name(path: str) -> str:
    return "airflow" if path == "airflow" else "airflow." + path.replace("standard.", "providers.standard.", 1)


def _modules() -> dict[str, dict[str, Source]]:
    modules: dict[str, dict[str, Source]] = defaultdict(dict)
    for paths, contents in [*authoring.ROWS, *standard.ROWS, *schedules.ROWS, *providers.ROWS, *retired.ROWS]:
        sources = {
            spelling.partition("=")[0]: Source(
                module if module.startswith(("turnout.", "airflow.")) else f"turnout.sdk.{module}",
                spelling.rpartition("=")[2],
            )
            for module, names in contents.items()
            for spelling in names.split()
        }
        for path in paths.split():
            name = _full_name(path)
            modules[name] |= sources
            while name := name.rpartition(".")[0]:
                modules.setdefault(name, {})
    # These are always there, so that an import gets as far as the name of the provider that is missing.
    return {f"airflow.providers.{family}": {} for family in FAMILIES} | modules


MODULES = _modules()
