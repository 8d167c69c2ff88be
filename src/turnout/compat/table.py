"""The table from Airflow's modules to ours.

A row of it maps Airflow modules (without `airflow.`, and `standard.` for `providers.standard.`) to what they hold:
modules of `turnout.sdk`, each with names. `Old=New` gives a name another spelling, and `*` gives all of them.
"""

from collections import defaultdict
from typing import NamedTuple

from turnout.compat.paths import authoring, schedules, standard


class Source(NamedTuple):
    module: str
    name: str


EVERYTHING = "*"


def _full_name(path: str) -> str:
    return "airflow" if path == "airflow" else "airflow." + path.replace("standard.", "providers.standard.", 1)


def _modules() -> dict[str, dict[str, Source]]:
    modules: dict[str, dict[str, Source]] = defaultdict(dict)
    for paths, contents in [*authoring.ROWS, *standard.ROWS, *schedules.ROWS]:
        sources = {
            spelling.partition("=")[0]: Source(
                module if module.startswith("turnout.") else f"turnout.sdk.{module}", spelling.rpartition("=")[2]
            )
            for module, names in contents.items()
            for spelling in names.split()
        }
        for path in paths.split():
            name = _full_name(path)
            modules[name] |= sources
            while name := name.rpartition(".")[0]:
                modules.setdefault(name, {})
    return dict(modules)


MODULES = _modules()
