"""Empty packages with the names of Airflow's own.

They meet a requirement on Airflow under pip and uv alike, and go on meeting it when someone installs by hand.
"""

import contextlib
import importlib.metadata
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from turnout.sdk.extensions.provider_names import PREFIX, WELL_KNOWN
from turnout.sdk.version import __version__ as airflow_version

AIRFLOW = "apache-airflow"
# The releases that go with the Airflow that Turnout follows.
VERSIONS = {
    AIRFLOW: airflow_version,
    f"{AIRFLOW}-core": airflow_version,
    f"{AIRFLOW}-task-sdk": "1.3.2",
    f"{AIRFLOW}-providers-standard": "1.22.1",
}
# The common extras of apache-airflow, each with its provider.
EXTRAS = {
    **{name: name for name in sorted(WELL_KNOWN)},
    "aws": "amazon",
    "azure": "microsoft-azure",
    "gcp": "google",
    "gcp-api": "google",
    "kubernetes": "cncf-kubernetes",
    "mssql": "microsoft-mssql",
    "s3": "amazon",
    "spark": "apache-spark",
}
_MARK = "+turnout"
_CLAUSE = r"[<>=!~]=?\d+(?:\.\d+)*(?:\.\*)?(?![\d.]*\+)"
# What pip and uv write before a package's requirement.
_DEMANDING = "(?:depends? on|satisfies the requirement|Collecting)"


def real() -> dict[str, str]:
    """Returns the versions of the real Airflow packages that are installed. Placeholders are left out."""
    found = {}
    for name in VERSIONS:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return {name: version for name, version in found.items() if not version.endswith(_MARK)}


def write(folder: Path, versions: Mapping[str, str]) -> list[str]:
    """Writes a placeholder wheel for each package, and returns requirements that only these wheels meet."""
    for name, version in versions.items():
        stem = f"{name.replace('-', '_')}-{version}{_MARK}"
        extras = "".join(
            f"Provides-Extra: {extra}\nRequires-Dist: {PREFIX}{provider}; extra == '{extra}'\n"
            for extra, provider in (EXTRAS.items() if name == AIRFLOW else ())
        )
        files = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}{_MARK}\n{extras}"
            "Summary: Empty. Turnout put it here so that installing a provider does not install Airflow.\n",
            "WHEEL": "Wheel-Version: 1.0\nGenerator: turnout\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "".join(f"{stem}.dist-info/{file},,\n" for file in ("METADATA", "WHEEL", "RECORD")),
        }
        with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            for file, text in files.items():
                wheel.writestr(f"{stem}.dist-info/{file}", text)
    return [f"{name}=={version}{_MARK}" for name, version in versions.items()]


def lowered(versions: Mapping[str, str], error: str) -> dict[str, str]:
    """Lowers the versions to suit packages that, by the installer's error, want an older Airflow. pip insists on it."""
    words = " ".join(error.split())
    result = dict(versions)
    for name, version in versions.items():
        # pip writes "<3 and >=2.4" where uv writes ">=2.4,<3".
        demands = re.findall(rf"{_DEMANDING} {name}(?:\[[^]]*])?((?:{_CLAUSE}(?:, ?| and )?)+)", words)
        wanted = SpecifierSet(",".join(re.findall(_CLAUSE, " ".join(demands))))
        candidates = [version, *(near for clause in wanted for near in _near(clause.version))]
        suitable = [each for each in wanted.filter(candidates) if Version(each) <= Version(version)]
        result[name] = max(suitable, key=Version, default=version)
    return result


def _near(bound: str) -> list[str]:
    """Returns the bound, and a version just below it: 2.99 for 3.0."""
    bound = bound.replace("*", "99")
    *leading, last = re.sub(r"(\.0)+$", "", bound).split(".")
    return [bound, ".".join([*leading, str(max(int(last) - 1, 0)), "99"])]
