"""Installing providers and other packages for Airflow into this environment without Airflow, and listing them."""

import importlib.metadata
import re
import shlex
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from turnout import interpreters
from turnout.core.errors import UserError, process_ending
from turnout.interpreters.installer import Installer
from turnout.operations.packages import placeholders
from turnout.operations.packages.requirements import Requirements
from turnout.sdk.extensions.provider_names import BUILT_IN, PREFIX, normalized

Notify = Callable[[str], object]

# Providers and packages such as Cosmos import these without declaring them, because Airflow brings them.
UNDECLARED = (
    "aiohttp",
    "asgiref",
    "attrs",
    "deprecated",
    "dill",
    "httpx",
    "importlib-metadata",
    "lazy-object-proxy",
    "methodtools",
    "psutil",
    "python-slugify",
    "pytz",
    "requests",
    "rich",
    "setproctitle",
    "structlog",
    "tabulate",
    "tenacity",
    "universal-pathlib",
)
# Each pair is an old release and a bound that it needs but does not declare. Airflow's constraints supplied these.
_MISSING_BOUNDS = (
    (f"{PREFIX}ssh<4.1.3", "paramiko<4"),
    ("pysftp", "paramiko<4"),
    ("docker<7.1", "requests<2.32"),
    ("docker<6.1", "urllib3<2"),
    ("pandas<2.1.2", "numpy<2"),
    ("numpy<2", "pyarrow<26"),
    # From 2.1 on, a postgresql:// URL means psycopg 3. Hooks and DAG code that give one expect psycopg2.
    ("psycopg2", "sqlalchemy<2.1"),
    ("psycopg2-binary", "sqlalchemy<2.1"),
)


class InstalledProvider(NamedTuple):
    package_name: str
    description: str
    version: str


def installed() -> list[InstalledProvider]:
    """Those of the interpreter that runs DAG files. It reads only their metadata, so no provider's code runs."""
    return _installed_on(interpreters.search_path(interpreters.default()))


def _installed_on(path: list[str]) -> list[InstalledProvider]:
    every = importlib.metadata.distributions(path=path)
    providers = [each for each in every if each.entry_points.select(group="apache_airflow_provider")]
    # Of two with one name, Python imports the first.
    dists = {normalized(each.name): each for each in reversed(providers)}.values()
    found = {InstalledProvider(normalized(each.name), each.metadata["Summary"] or "", each.version) for each in dists}
    return sorted(each for each in found if each.package_name not in BUILT_IN)


def install(names: Sequence[str], files: Sequence[Path], notify: Notify) -> None:
    if not interpreters.is_own(python := interpreters.default()):
        raise UserError(_why_not_into(python, names, files))
    with _installer() as installer:
        wanted = Requirements()
        for file in files:
            wanted.add_file(file)
        for name in names:
            wanted.add_named(name, lambda package: _is_offered(installer, wanted, package))
        for note in wanted.notes:
            notify(note)
        if not wanted.lines and not wanted.places:
            return
        wanted.refuse_pins_below(_own_needs())
        # An installer that sees one hash wants one for everything, so such lines go first, and by themselves.
        if hashed := wanted.take_hashed():
            _check_status(installer.install("--no-deps", *installer.options([*wanted.index_options(), *hashed])))
            notify("The packages with hashes are installed. Next comes what they expect of Airflow.")
        # Real Airflow is requested too, so that the installer respects what it requires of other packages.
        real = placeholders.real()
        wanted.lines += [f"{name}=={version}" for name, version in real.items()]
        absent = {name: version for name, version in placeholders.VERSIONS.items() if name not in real}
        versions = _install(installer, wanted, {} if placeholders.AIRFLOW in real else absent, notify)
        while bounds := [bound for bound in _missing_bounds(wanted, notify) if bound not in wanted.lines]:
            wanted.lines += bounds
            _install(installer, wanted, versions, notify)


def _why_not_into(python: str, names: Sequence[str], files: Sequence[Path]) -> str:
    wanted = Requirements()
    for name in names:
        wanted.add_named(name, lambda package: False)
    arguments = [*wanted.lines, *wanted.places, *(part for file in files for part in ("-r", str(file)))]
    return (
        "Nothing was installed. DAG files run in the environment of [turnout] python, which Turnout never writes to.\n"
        f"Install into it as you do for Airflow, with a provider's whole name, {PREFIX}NAME:\n"
        f"    {shlex.join([python, '-m', 'pip', 'install', *arguments])}"
    )


def remove_airflow(notify: Notify) -> None:
    """Replaces real Airflow with placeholders, and restores the packages of Turnout's that installing it replaced."""
    if not interpreters.is_own(python := interpreters.default()):
        notify(f"This is for Turnout's own environment. That of {python} stays as it is.")
    with _installer() as installer:
        _install(installer, Requirements([str(need) for need in _own_needs("io")]), placeholders.VERSIONS, notify)
    # Airflow's `airflow` script overwrote ours, and has now been uninstalled with Airflow.
    if any(importlib.metadata.distributions(name="airflow-command")):
        scripts = Path(sysconfig.get_path("scripts"))
        shutil.copy(scripts / "turnout", scripts / "airflow")


@contextmanager
def _installer() -> Iterator[Installer]:
    with tempfile.TemporaryDirectory(prefix="turnout-") as scratch:
        yield Installer(Path(scratch))
    importlib.metadata.MetadataPathFinder().invalidate_caches()


def _is_offered(installer: Installer, wanted: Requirements, package: str) -> bool:
    return not installer.dry_run_error("--no-deps", *installer.options([*wanted.index_options(), package]))


def _install(installer: Installer, wanted: Requirements, versions: dict[str, str], notify: Notify) -> dict[str, str]:
    """`versions` are those that the placeholders should have. Returns the versions that they got."""
    # An installer respects only requested packages' needs. fab, a leftover of Airflow 2, would need SQLAlchemy 1.4.
    kept = [each.package_name for each in _installed_on(sys.path) if each.package_name != f"{PREFIX}fab"]
    while True:
        requirements = [*wanted.lines, *kept, *placeholders.write(installer.scratch, versions), *UNDECLARED]
        # Turnout's own requirements are constraints, so that nothing that is installed can break it.
        options = [*installer.options(requirements, map(str, _own_needs())), *wanted.places]
        if not (status := installer.install(*options)):
            return versions
        problem = installer.dry_run_error(*options) or ""
        if (older := placeholders.lowered(versions, problem)) == versions:
            # The installer words a constraint as if the user or some other package had asked for it.
            named = [str(need) for need in _own_needs() if re.search(rf"\s{need.name}[<=>]", problem, re.IGNORECASE)]
            _check_status(status, f" Turnout itself needs {', '.join(named)}." if named else "")
        notify("\nA package asks for an older Airflow. Trying again, with placeholders of a version that it takes.\n")
        versions = older


def _check_status(status: int, hint: str = "") -> None:
    if status:
        raise UserError(f"The installer {process_ending(status)}. Its reason is above.{hint}")


def _missing_bounds(wanted: Requirements, notify: Notify) -> Iterator[str]:
    importlib.metadata.MetadataPathFinder().invalidate_caches()
    versions = {normalized(each.name): each.version for each in importlib.metadata.distributions() if each.name}
    for old, bound in (map(Requirement, pair) for pair in _MISSING_BOUNDS):
        release, found = versions.get(old.name), versions.get(bound.name)
        if release and found and release in old.specifier and found not in bound.specifier:
            clash = f"{old.name} {release} does not work as it should with {bound.name} {found}."
            if wanted.rules_out(bound):
                notify(f"{clash} That is what you asked for, so it stays. {bound} would work.")
            else:
                notify(f"{clash} Installing {bound}.")
                yield str(bound)


def _own_needs(extra: str = "") -> list[Requirement]:
    needs = map(Requirement, importlib.metadata.requires("turnout") or ())
    applying = [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    return [Requirement(f"{need.name}{need.specifier}") for need in applying]
