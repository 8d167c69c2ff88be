"""The libraries that the runtime needs, and where to get those that a team's environment does not have."""

import fcntl
import re
import shlex
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from turnout import settings
from turnout.core.errors import UserError
from turnout.interpreters.installer import Installer
from turnout.interpreters.probe import Python

# Each bound is the oldest release that works. A contract in pyproject.toml keeps the runtime from importing others.
NEEDED = (
    "croniter>=1.3.8",
    "jinja2>=3.1",
    "jsonschema>=4.0.1",
    "msgspec>=0.18.2",
    "pathspec>=0.10.1",
    "pendulum>=2.1.2",
    "pluggy>=1.0",
    "python-dateutil>=2.8",
    "pyyaml>=5.4",
    "sqlalchemy>=1.4.24",
)
# These come with an extra of Turnout's, and are supplied only if the server has them.
OPTIONAL = ("universal-pathlib>=0.3.8",)
# These only run slower in a Python that cannot load their compiled modules.
_COMPILED_FOR_SPEED = ("markupsafe", "pendulum", "pyyaml", "sqlalchemy")
# SQLAlchemy asks for it, but only for asyncio.
_UNUSED = ("greenlet",)


class Supplied(NamedTuple):
    """The files and folders at the top of each library, by where they go on the path."""

    first: list[Path]
    last: list[Path]


def supply(python: Python) -> Supplied:
    supplied, present = Supplied([], []), _by_name(python.path)
    own, waiting = _by_name(sys.path), [Requirement(each) for each in NEEDED]
    waiting += [need for need in map(Requirement, OPTIONAL) if _meets(own.get(need.name), need)]
    settled = set(_UNUSED)
    while waiting:
        need = waiting.pop(0)
        name = canonicalize_name(need.name)
        if name in settled or _meets(present.get(name), need):
            continue
        settled.add(name)
        library = own.get(name)
        if not library or not _meets(library, need) or not _runs_in(library, python):
            library = _downloaded(need, python)
        (supplied.first if name in present else supplied.last).extend(_top_of(library))
        waiting += _needs_of(library, python)
    return supplied


def _by_name(path: Iterable[str]) -> dict[str, metadata.Distribution]:
    """The name is taken from the folder's, since reading every package's metadata would take far longer."""
    folders = [each for entry in path for each in sorted(Path(entry).glob("*.*-info"))]
    return {
        canonicalize_name(each.stem.partition("-")[0]): metadata.PathDistribution(each) for each in reversed(folders)
    }


def _meets(library: metadata.Distribution | None, need: Requirement) -> bool:
    if not library or not (library.read_text("METADATA") or library.read_text("PKG-INFO") or library.read_text("")):
        return False
    try:
        return need.specifier.contains(Version(library.version), prereleases=True)
    except InvalidVersion:
        # A distributor's own numbering says nothing against it.
        return True


def _runs_in(library: metadata.Distribution, python: Python) -> bool:
    pythons = SpecifierSet(",".join(library.metadata.get_all("Requires-Python") or ()))
    if not library.read_text("RECORD") or not pythons.contains(python.release):
        return False
    return (
        python.abi == sysconfig.get_config_var("SOABI")
        or canonicalize_name(library.name) in _COMPILED_FOR_SPEED
        or not any(file.suffix == ".so" for file in library.files or ())
    )


def _top_of(library: metadata.Distribution) -> list[Path]:
    names = {file.parts[0] for file in library.files or ()} - {"..", "__pycache__", "bin"}
    return [Path(str(library.locate_file(name))) for name in sorted(names)]


def _needs_of(library: metadata.Distribution, python: Python) -> list[Requirement]:
    there = {"extra": "", "python_version": python.release.rpartition(".")[0], "python_full_version": python.release}
    return [need for need in map(Requirement, library.requires or ()) if not need.marker or need.marker.evaluate(there)]


def installed_in(home: Path) -> Path:
    return home / "runtime" / "libraries"


def _downloaded(need: Requirement, python: Python) -> metadata.Distribution:
    """It is installed once for each kind of Python, and kept across upgrades of Turnout."""
    wanted = f"{canonicalize_name(need.name)}{need.specifier}"
    folder = installed_in(settings.made_home()) / python.abi / re.sub(r"[^\w.-]+", "_", wanted)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _install(wanted, python, folder)
    if not (library := _by_name([str(folder)]).get(canonicalize_name(need.name))):
        raise UserError(f"{folder} should hold {wanted}, and does not. Delete the folder.")
    return library


def _install(wanted: str, python: Python, folder: Path) -> None:
    print(f"Installing {wanted} for Python {python.release}, once, into {folder}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        target = Path(scratch, "target")
        if problem := Installer(Path(scratch), python.executable).install_apart(wanted, target):
            by_hand = shlex.join(["pip", "--python", python.executable, "install", "--target", str(folder), wanted])
            raise UserError(
                f"Turnout needs {wanted} to run DAG files with {python.executable}, and could not install it:\n"
                f"{problem.strip()}\n"
                "Let pip or uv reach a package index, or add the library to that environment, or install it with:\n"
                f"    {by_hand}"
            )
        target.rename(folder)
