"""Installing providers and other packages for Airflow into this environment without Airflow, and listing them."""

import importlib.metadata
import re
import shutil
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from turnout.core.errors import UserError, process_ending
from turnout.operations.packages import placeholders
from turnout.operations.packages.installer import Installer
from turnout.operations.packages.requirements import Requirements
from turnout.sdk.extensions.provider_names import BUILT_IN, PREFIX, normalized

Say = Callable[[str], object]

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
    "structlog",
    "tabulate",
    "tenacity",
    "universal-pathlib",
)
# Old releases, each with a bound that it needs and that nothing declares. Airflow's constraints stood in for these.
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
    """From the packages' metadata, so no provider's code runs."""
    packages = [entry.dist for entry in importlib.metadata.entry_points(group="apache_airflow_provider") if entry.dist]
    found = {
        InstalledProvider(normalized(each.name), each.metadata["Summary"] or "", each.version) for each in packages
    }
    return sorted(each for each in found if each.package_name not in BUILT_IN)


def install(names: Sequence[str], files: Sequence[Path], say: Say) -> None:
    with _installer() as installer:
        wanted = Requirements()
        for file in files:
            wanted.add_file(file)
        for name in names:
            wanted.add_named(name, lambda package: _is_offered(installer, wanted, package))
        for note in wanted.notes:
            say(note)
        if not wanted.lines and not wanted.places:
            return
        wanted.refuse_pins_below(_own_needs())
        # An installer that sees one hash wants one for everything, so such lines go first, and by themselves.
        if hashed := wanted.take_hashed():
            _succeed(installer.install("--no-deps", *installer.options([*wanted.index_options(), *hashed])))
            say("The packages with hashes are installed. Next comes what they expect of Airflow.")
        # Real Airflow is named, so that the installer keeps to what it requires of other packages.
        real = placeholders.real()
        wanted.lines += [f"{name}=={version}" for name, version in real.items()]
        absent = {name: version for name, version in placeholders.VERSIONS.items() if name not in real}
        versions = _install(installer, wanted, {} if placeholders.AIRFLOW in real else absent, say)
        while bounds := [bound for bound in _missing_bounds(wanted, say) if bound not in wanted.lines]:
            wanted.lines += bounds
            _install(installer, wanted, versions, say)


def remove_airflow(say: Say) -> None:
    """Puts placeholders where real Airflow is, and puts back what installing it took from Turnout."""
    with _installer() as installer:
        _install(installer, Requirements([str(need) for need in _own_needs("io")]), placeholders.VERSIONS, say)
    # Airflow's command has overwritten ours, and has now gone with Airflow.
    if any(importlib.metadata.distributions(name="airflow-command")):
        scripts = Path(sysconfig.get_path("scripts"))
        shutil.copy(scripts / "turnout", scripts / "airflow")


@contextmanager
def _installer() -> Iterator[Installer]:
    with tempfile.TemporaryDirectory(prefix="turnout-") as scratch:
        yield Installer(Path(scratch))
    importlib.metadata.MetadataPathFinder().invalidate_caches()


def _is_offered(installer: Installer, wanted: Requirements, package: str) -> bool:
    return not installer.objection("--no-deps", *installer.options([*wanted.index_options(), package]))


def _install(installer: Installer, wanted: Requirements, versions: dict[str, str], say: Say) -> dict[str, str]:
    """Takes the versions that placeholders should have, and returns those that they got."""
    # An installer heeds the needs only of what it is asked for. Airflow 2 leaves fab, which needs SQLAlchemy 1.4.
    kept = [each.package_name for each in installed() if each.package_name != f"{PREFIX}fab"]
    while True:
        requirements = [*wanted.lines, *kept, *placeholders.write(installer.scratch, versions), *UNDECLARED]
        # With Turnout's own needs as constraints, nothing that is installed can break it.
        options = [*installer.options(requirements, map(str, _own_needs())), *wanted.places]
        if not (status := installer.install(*options)):
            return versions
        objection = installer.objection(*options) or ""
        if (older := placeholders.lowered(versions, objection)) == versions:
            # The installer words a constraint as if the user or some other package had asked for it.
            named = [str(need) for need in _own_needs() if re.search(rf"\s{need.name}[<=>]", objection, re.IGNORECASE)]
            _succeed(status, f" Turnout itself needs {', '.join(named)}." if named else "")
        say("\nA package asks for an older Airflow. Trying again, with placeholders of a version that it takes.\n")
        versions = older


def _succeed(status: int, hint: str = "") -> None:
    if status:
        raise UserError(f"The installer {process_ending(status)}. Its reason is above.{hint}")


def _missing_bounds(wanted: Requirements, say: Say) -> Iterator[str]:
    importlib.metadata.MetadataPathFinder().invalidate_caches()
    versions = {normalized(each.name): each.version for each in importlib.metadata.distributions() if each.name}
    for old, bound in (map(Requirement, pair) for pair in _MISSING_BOUNDS):
        release, found = versions.get(old.name), versions.get(bound.name)
        if release and found and release in old.specifier and found not in bound.specifier:
            clash = f"{old.name} {release} does not work as it should with {bound.name} {found}."
            if wanted.rules_out(bound):
                say(f"{clash} That is what you asked for, so it stays. {bound} would work.")
            else:
                say(f"{clash} Installing {bound}.")
                yield str(bound)


def _own_needs(extra: str = "") -> list[Requirement]:
    needs = map(Requirement, importlib.metadata.requires("turnout") or ())
    applying = [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    return [Requirement(f"{need.name}{need.specifier}") for need in applying]
