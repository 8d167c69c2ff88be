"""Adapting requirements that were written for Airflow, so that they install without it."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from turnout.core.errors import UserError
from turnout.operations.packages.placeholders import AIRFLOW, EXTRAS, VERSIONS
from turnout.sdk.extensions.provider_names import PREFIX, normalized
from turnout.secrets.files import decoded

_WEB_SERVER = "is for Airflow 2's web server and needs SQLAlchemy 1.4"
# A lock file of Airflow 2 pins these for Airflow itself. Each has the oldest release to keep, and why none older.
_AIRFLOWS_PINS = {
    f"{PREFIX}fab": ("3", _WEB_SERVER),
    "flask-appbuilder": ("5", _WEB_SERVER),
    "marshmallow-sqlalchemy": ("0.29", _WEB_SERVER),
    "universal-pathlib": ("0.3.8", "is too old for Turnout's ObjectStoragePath"),
}
_PATH_OPTION = re.compile(r"(--(?:requirement|constraint|find-links)|-[rcf])[\s=]*(.+)")
_INDEX_OPTION = re.compile(r"-[if]|--(index-url|extra-index-url|no-index|find-links|trusted-host)")
# A path, an archive or a URL, as opposed to a name, or a name with a URL after it.
_PLACE = re.compile(r"\.|[^@;]*(/|\.(whl|zip|tar\.gz)(\[.*])?$)")
# Airflow 2's constraints files pin SQLAlchemy 1.4, and every such file pins Airflow's own packages.
_AIRFLOWS_CONSTRAINTS = re.compile(r"/apache/airflow/.*constraints-")


@dataclass
class Requirements:
    # These are lines of a requirements file.
    lines: list[str] = field(default_factory=list)
    # Paths and URLs that were named on the command line.
    places: list[str] = field(default_factory=list)
    # What was left out, and why.
    notes: list[str] = field(default_factory=list)

    def add_named(self, name: str, is_offered: Callable[[str], bool]) -> None:
        """Takes a provider, such as postgres or 'amazon[s3fs]>=9', or whatever else pip takes.

        Many providers share their short name with a library. The provider is meant, if the index offers one.
        """
        if _PLACE.match(name) and not name.startswith("-"):
            # uv would read a bare relative path with a space in it as a name.
            self.places.append(name if "://" in name or name.startswith((".", "/", "~")) else f"./{name}")
            return
        if not (requirement := _parsed(name)) or " --" in name:
            raise UserError(f"{name!r} is not a provider, such as postgres or 'amazon>=9', nor a package, path or URL.")
        short = normalized(requirement.name).removeprefix("airflow-providers-")
        short = EXTRAS.get(short, short)
        if short == "airflow":
            requirement.name = AIRFLOW
        elif not requirement.url and not short.startswith(AIRFLOW):
            if short in (*EXTRAS.values(), "standard") or is_offered(PREFIX + short):
                requirement.name = PREFIX + short
            else:
                self.notes.append(f"Found no provider {short}, so installing the package {requirement.name}.")
        self._add(str(requirement))

    def add_file(self, path: Path, including: tuple[Path, ...] = ()) -> None:
        if path.resolve() in including:
            raise UserError(f"{path} includes itself.")
        for line in _logical_lines(path):
            if not (option := _PATH_OPTION.fullmatch(line)):
                self._add(line)
                continue
            name, target = option[1], option[2].strip("'\"")
            if _AIRFLOWS_CONSTRAINTS.search(target):
                self.notes.append(f"Left out Airflow's own constraints, {target}.")
            elif name in ("-r", "--requirement"):
                if "://" in target:
                    raise UserError(f"{path} includes {target}. Download that file, and include the copy.")
                self.add_file(path.parent / target, (*including, path.resolve()))
            else:
                # The path is made absolute, since the lines go into a file in another folder.
                place = target if "://" in target else (path.parent / target).absolute().as_uri()
                self.lines.append(f"{name} {shlex.quote(place)}")

    def index_options(self) -> list[str]:
        return [line for line in self.lines if _INDEX_OPTION.match(line)]

    def take_hashed(self) -> list[str]:
        """Returns the lines that have hashes. Their pins stay in `lines`, without the hashes."""
        hashed = [line for line in self.lines if " --hash" in line]
        self.lines = [line.partition(" --hash")[0] for line in self.lines if line != "--require-hashes"]
        return hashed

    def rules_out(self, cap: Requirement) -> bool:
        """Whether a line asks for a release that is not below a cap such as `numpy<2`."""
        (limit,) = (Version(each.version) for each in cap.specifier)
        pins = [pin for pin in map(_parsed, self.lines) if pin and _applies(pin) and normalized(pin.name) == cap.name]
        floors = [each for pin in pins for each in pin.specifier if each.operator in ("==", "~=", ">", ">=")]
        return any(Version(floor.version.removesuffix(".*")) >= limit for floor in floors)

    def refuse_pins_below(self, needs: Iterable[Requirement]) -> None:
        """The installer would reject these pins too, but one at a time, and without naming Turnout as the cause."""
        floors = {normalized(need.name): each.version for need in needs for each in need.specifier}
        problems = [
            f"  {pin.name}{pin.specifier}, where Turnout needs {floor} or later"
            for pin in map(_parsed, self.lines)
            if pin and _applies(pin) and (floor := floors.get(normalized(pin.name))) and _is_below(pin, floor)
        ]
        if problems:
            heading = "Nothing was installed, since Turnout shares this environment and cannot run on:"
            raise UserError("\n".join([heading, *dict.fromkeys(problems), "Raise or remove each of these pins."]))

    def _add(self, line: str) -> None:
        if not (requirement := _parsed(line)):
            # This is an option, a path or a mistake. The installer knows best what to do with each.
            self.lines.append(line)
            return
        name = normalized(requirement.name)
        floor, why = _AIRFLOWS_PINS.get(name, ("", ""))
        if floor and _is_below(requirement, floor):
            self.notes.append(f"Left out {name}{requirement.specifier}, which {why}.")
        elif name not in VERSIONS:
            self.lines.append(line)
        elif _applies(requirement):
            self.notes.append(f"Left out {name}, since Turnout takes its place.")
            for extra in sorted(map(normalized, requirement.extras)) if name == AIRFLOW else ():
                self._add_extra(extra)

    def _add_extra(self, extra: str) -> None:
        if extra in EXTRAS:
            self.lines.append(PREFIX + EXTRAS[extra])
        else:
            self.notes.append(f"Left out its extra {extra}. If DAG files import a provider of that name, install it.")


def _parsed(line: str) -> Requirement | None:
    try:
        return Requirement(line.partition(" --")[0])
    except InvalidRequirement:
        return None


def _applies(requirement: Requirement) -> bool:
    return not requirement.marker or requirement.marker.evaluate()


def _is_below(pin: Requirement, floor: str) -> bool:
    caps = [each for each in pin.specifier if each.operator in ("==", "~=", "<", "<=") and floor not in each]
    return any(Version(cap.version.removesuffix(".*")) <= Version(floor) for cap in caps)


def _logical_lines(path: Path) -> list[str]:
    try:
        text = decoded(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text, at byte {error.start}. Save it as UTF-8.") from None
    joined = "\n".join(re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()).replace("\\\n", " ")
    return [line.strip() for line in joined.splitlines() if line.strip()]
