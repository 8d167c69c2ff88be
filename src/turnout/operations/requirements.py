"""Requirements as people write them for Airflow, made fit to install without it."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from turnout.core.errors import Refusal
from turnout.sdk.provider_names import BUILT_IN, PREFIX, WELL_KNOWN, normalized
from turnout.secrets.files import decoded

AIRFLOW = "apache-airflow"
AIRFLOW_PARTS = (f"{AIRFLOW}-core", f"{AIRFLOW}-task-sdk")

# The extras of apache-airflow that are not spelled like their provider.
_OLD_EXTRAS = {
    "aws": "amazon",
    "azure": "microsoft-azure",
    "gcp": "google",
    "gcp-api": "google",
    "kubernetes": "cncf-kubernetes",
    "mssql": "microsoft-mssql",
    "s3": "amazon",
    "spark": "apache-spark",
}
_PATH_OPTION = re.compile(r"(--(?:requirement|constraint|find-links)|-[rcf])[\s=]*(.+)")
# They pin libraries to the releases that Airflow needs, and Turnout needs later ones.
_AIRFLOWS_CONSTRAINTS = re.compile(r"/apache/airflow/.*constraints-")


@dataclass
class Requirements:
    # In the form of a requirements file.
    lines: list[str] = field(default_factory=list)
    # What was left out, and why.
    notes: list[str] = field(default_factory=list)

    def add_provider(self, name: str) -> None:
        """Takes postgres, cncf.kubernetes, 'amazon[s3fs]>=9', or the whole name of the package."""
        try:
            requirement = Requirement(name)
        except InvalidRequirement:
            raise Refusal(f"{name!r} is not the name of a provider, such as postgres or 'amazon>=9'.") from None
        short = normalized(requirement.name).removeprefix("airflow-providers-")
        requirement.name = short if short.startswith(AIRFLOW) else PREFIX + _OLD_EXTRAS.get(short, short)
        self._add(str(requirement))

    def add_file(self, path: Path, including: tuple[Path, ...] = ()) -> None:
        if path.resolve() in including:
            raise Refusal(f"{path} includes itself.")
        for line in _logical_lines(path):
            if not (option := _PATH_OPTION.fullmatch(line)):
                self._add(line)
                continue
            name, target = option[1], option[2].strip("'\"")
            if _AIRFLOWS_CONSTRAINTS.search(target):
                self.notes.append(f"Left out Airflow's own constraints, {target}.")
            elif name in ("-r", "--requirement"):
                if "://" in target:
                    raise Refusal(f"{path} includes {target}. Download that file, and include the copy.")
                self.add_file(path.parent / target, (*including, path.resolve()))
            else:
                # The lines go into a file in another folder.
                place = target if "://" in target else (path.parent / target).absolute().as_uri()
                self.lines.append(f"{name} {shlex.quote(place)}")

    def _add(self, line: str) -> None:
        try:
            requirement = Requirement(line.partition(" --")[0])
        except InvalidRequirement:
            # An option, a path or a mistake, all of which the installer knows best.
            self.lines.append(line)
            return
        name = normalized(requirement.name)
        if name not in (AIRFLOW, *AIRFLOW_PARTS, *BUILT_IN):
            self.lines.append(line)
        elif not requirement.marker or requirement.marker.evaluate():
            self.notes.append(f"Left out {name}, since Turnout takes its place.")
            for extra in sorted(map(normalized, requirement.extras)) if name == AIRFLOW else ():
                self._add_extra(_OLD_EXTRAS.get(extra, extra))

    def _add_extra(self, extra: str) -> None:
        if extra in WELL_KNOWN:
            self.lines.append(PREFIX + extra)
        else:
            self.notes.append(f"Left out its extra {extra}. If DAG files import a provider of that name, install it.")


def _logical_lines(path: Path) -> list[str]:
    try:
        text = decoded(path.read_bytes())
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise Refusal(f"{path} is not UTF-8 text, at byte {error.start}. Save it as UTF-8.") from None
    joined = "\n".join(re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()).replace("\\\n", " ")
    return [line.strip() for line in joined.splitlines() if line.strip()]
