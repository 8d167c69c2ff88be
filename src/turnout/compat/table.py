"""The table from Airflow's modules to ours.

A row has three parts: Airflow's modules, one module of ours, and the names that they take from it.
Airflow's modules leave out `airflow.`, and have `standard.` for `providers.standard.`. Ours leave out `turnout.sdk.`.
`Theirs=Ours` gives a name another spelling, and `*` gives all names. paths/unavailable.py has those that cannot work.
"""

import importlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from turnout.compat.paths import authoring, database, deployment, providers, retired, schedules, standard, unavailable
from turnout.sdk.extensions.provider_names import FAMILIES


class Export(NamedTuple):
    module: str
    name: str
    # If the name cannot work, this says why, and what to do instead.
    why: str | None = None

    def load(self) -> Any:
        module = importlib.import_module(self.module)
        return module.make(self.name, self.why) if self.why else getattr(module, self.name)


EVERYTHING = "*"
_NOT_IN_SDK = ("airflow", "functools", "socket", "turnout", "typing")


def _full_name(path: str) -> str:
    return "airflow" if path == "airflow" else "airflow." + path.replace("standard.", "providers.standard.", 1)


def _rows() -> Iterator[tuple[str, dict[str, Export]]]:
    for paths, names, why in unavailable.ROWS:
        yield paths, {each.strip("@()<>"): Export("turnout.compat.placeholders", each, why) for each in names.split()}
    for subject in (authoring, database, standard, schedules, deployment, providers, retired):
        for paths, module, names in subject.ROWS:
            ours = module if module.partition(".")[0] in _NOT_IN_SDK else f"turnout.sdk.{module}"
            yield paths, {each.partition("=")[0]: Export(ours, each.rpartition("=")[2]) for each in names.split()}


def _modules() -> dict[str, dict[str, Export]]:
    modules: dict[str, dict[str, Export]] = defaultdict(dict)
    for paths, sources in _rows():
        for path in paths.split():
            name = _full_name(path)
            modules[name] |= sources
            while name := name.rpartition(".")[0]:
                modules.setdefault(name, {})
    # Packages such as airflow.providers.apache always exist, so that a failed import names the missing provider.
    return {f"airflow.providers.{family}": {} for family in FAMILIES} | modules


MODULES = _modules()
