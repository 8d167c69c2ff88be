"""Installing provider packages into this environment without Airflow, and listing them.

Every provider requires apache-airflow. An empty package of that name meets the requirement under pip and uv alike,
and goes on meeting it when someone installs a provider by hand.
"""

import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from turnout.core.errors import Refusal, process_ending
from turnout.operations.requirements import AIRFLOW, AIRFLOW_PARTS, Requirements
from turnout.sdk.provider_names import BUILT_IN, normalized
from turnout.sdk.version import __version__ as airflow_version

_PLACEHOLDER_MARK = "+turnout"
# Providers import these without declaring them, because Airflow brings them.
UNDECLARED = ("deprecated", "dill", "lazy-object-proxy", "python-slugify", "tabulate", "tenacity")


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


def real_airflow() -> str | None:
    """Its version, if it shares this environment."""
    try:
        version = importlib.metadata.version(AIRFLOW)
    except importlib.metadata.PackageNotFoundError:
        return None
    return None if version.endswith(_PLACEHOLDER_MARK) else version


def install(wanted: Requirements) -> None:
    """The installer's own output goes to standard error."""
    with tempfile.TemporaryDirectory(prefix="turnout-") as name:
        folder = Path(name)
        if version := real_airflow():
            # Named, so that the installer keeps to what Airflow requires of other packages.
            airflow, barred = f"{AIRFLOW}=={version}", []
        else:
            airflow, barred = _write_placeholder(folder), [f"{part}<0" for part in AIRFLOW_PARTS]
        requirements, constraints = folder / "requirements.txt", folder / "constraints.txt"
        requirements.write_text("\n".join([*wanted.lines, airflow, *UNDECLARED, ""]), encoding="utf-8")
        constraints.write_text("\n".join([*_own_needs(), *barred, ""]), encoding="utf-8")
        options = ["--find-links", name, "--requirement", str(requirements), "--constraint", str(constraints)]
        command = _installer(folder)
        # uv then compiles, as pip does: compiling a large provider could outlast the time limit of a DAG file's import.
        environment = {"UV_COMPILE_BYTECODE": "true", **os.environ}
        if status := subprocess.run([*command, *options], stdout=sys.stderr, env=environment).returncode:
            raise Refusal(f"The installer {process_ending(status)}. Its reason is above.")
    importlib.metadata.MetadataPathFinder().invalidate_caches()


def _own_needs() -> list[str]:
    """As constraints, so that nothing which is installed can break Turnout."""
    needs = map(Requirement, importlib.metadata.requires("turnout") or ())
    return [f"{need.name}{need.specifier}" for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]


def _write_placeholder(folder: Path) -> str:
    """Returns the requirement that it meets."""
    version = airflow_version + _PLACEHOLDER_MARK
    stem = f"apache_airflow-{version}"
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {AIRFLOW}\nVersion: {version}\n"
        "Summary: Empty. Turnout put it here so that installing a provider does not install Airflow.\n",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: turnout\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "".join(f"{stem}.dist-info/{name},,\n" for name in ("METADATA", "WHEEL", "RECORD")),
    }
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(f"{stem}.dist-info/{name}", text)
    return f"{AIRFLOW}=={version}"


def _installer(scratch: Path) -> list[str]:
    """An environment that has pip was most likely made with it, and its settings name the index to use."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "install"]
    if uv := shutil.which("uv", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])):
        return [uv, "pip", "install", "--python", sys.executable]
    # Python carries a pip of its own, which can install into another environment.
    borrowed = scratch / "pip"
    if subprocess.run([sys.executable, "-m", "venv", borrowed], capture_output=True).returncode:
        raise Refusal("There is neither pip nor uv to install with, and this Python cannot make a pip. Install uv.")
    return [str(borrowed / "bin" / "python"), "-m", "pip", "--python", sys.executable, "install"]
