"""Tests that need a Python environment of their own. They run with `pytest -m environments`."""

import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from environments.filled_airflow import INSTALLATIONS, fill, installation
from harness import ROOT
from provider_servers import loop, remote, s3, web  # noqa: F401
from servers import running_mysql

from turnout.interpreters import libraries

KEPT_IN = Path(os.environ.get("TEST_ENVIRONMENTS_FOLDER", ROOT / ".ci/tools/environments"))
# A change to one of these can change what is installed.
DECIDING_FILES = (
    "pyproject.toml",
    "src/turnout/operations/packages/providers.py",
    "src/turnout/operations/packages/placeholders.py",
)
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "SCARF_NO_ANALYTICS": "true", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
NO_CLOUD_METADATA = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
FOR_SUITES = ["apache-airflow-providers-sqlite", "pytest", "pytest-xdist"]
# An older Airflow works only with the libraries of its time.
BESIDE_AIRFLOW = {
    "2.5.3": ["--exclude-newer=2023-04-02"],
    "2.7.3": ["--exclude-newer=2023-11-07"],
    "2.9.3": ["--exclude-newer=2024-07-17"],
    "2.11.2": [*FOR_SUITES, "cryptography<46", "psycopg2-binary", "pymysql"],
    "3.0.6": ["--exclude-newer=2025-08-30"],
    "3.1.8": ["--exclude-newer=2026-03-15"],
    "3.2.0": ["--exclude-newer=2026-04-10"],
    "3.3.2": [*FOR_SUITES, "psycopg2-binary", "asyncpg"],
}
# Turnout writes no bytecode into Airflow's environment, so each command would compile these again. The rest, such as
# the providers and the database drivers, has none, so that a test would see it being written.
COMPILED_FOR_AIRFLOW = "airflow.configuration, sqlalchemy.orm, croniter, jinja2.sandbox, jsonschema, pendulum, yaml"
# These processes mostly import large libraries, and would spend a tenth of their time searching those for garbage.
FEWER_COLLECTIONS = "import gc; gc.set_threshold(50_000)\n"


def pytest_itemcollected(item):
    if not item.get_closest_marker("large"):
        item.add_marker(pytest.mark.environments)
    # The first test to use an environment downloads it.
    item.add_marker(pytest.mark.timeout(900))


@pytest.fixture
def uv():
    return shutil.which("uv") or pytest.skip("uv is not installed.")


@pytest.fixture
def use_environment(turnout, uv):
    """`use_environment(name, *requirements)` makes `turnout` run in an environment that has those, and returns its
    folder. The environment is shared with other tests and kept for the next run, so do not change it."""

    def use(name, *requirements):
        files = [(ROOT / file).read_text() for file in DECIDING_FILES]
        folder = _built(name, [requirements, ROOT, *files], lambda folder: _with_turnout(folder, requirements))
        turnout.bin = folder / "bin"
        turnout.env |= NO_TELEMETRY | NO_CLOUD_METADATA
        turnout.env |= {"PATH": f"{turnout.bin}{os.pathsep}{turnout.env['PATH']}", "VIRTUAL_ENV": str(folder)}
        return folder

    return use


@pytest.fixture
def airflow_environment(turnout, uv):
    """`airflow_environment("2.11.2")` sets [turnout] python to an environment of that real Airflow, and returns its
    folder. It is shared and kept too."""

    return lambda version: _named_in_settings(turnout, _with_airflow(version))


@pytest.fixture(scope="session")
def filled_airflow(request, tmp_path_factory):
    """`filled_airflow("2.11-postgres")` is that installation, filled once for all tests, so do not change it."""

    @functools.cache
    def filled(name):
        version, database = INSTALLATIONS[name]
        url = None
        if database == "postgres":
            url = request.getfixturevalue("postgres_server").new_database().uri.replace(":", "+psycopg2:", 1)
        elif database == "mysql":
            url = servers.enter_context(running_mysql())
        return fill(version, _with_airflow(version), tmp_path_factory.mktemp(name) / "home", url)

    if not shutil.which("uv"):
        pytest.skip("uv is not installed.")
    with ExitStack() as servers:
        yield filled


@pytest.fixture(params=[installation(name) for name in INSTALLATIONS])
def filled(request, filled_airflow):
    """Each installation in turn. The mark `only(*names)` of filled_airflow.py chooses some."""
    return filled_airflow(request.param)


@pytest.fixture
def oldest_environment(turnout, uv):
    """Python 3.10, with the oldest release of each library that the runtime takes."""
    # PyYAML's earlier releases have no wheel for it, and no longer build.
    pins = ["pyyaml==6.0" if each.startswith("pyyaml") else each.replace(">=", "==") for each in libraries.NEEDED]
    return _named_in_settings(turnout, _with_packages("oldest", _oldest_python, pins))


@pytest.fixture
def plain_environment(uv):
    """`plain_environment(name, *requirements)` returns the Python of an environment with those, and without Turnout."""
    return lambda name, *requirements: _with_packages(name, lambda: sys.executable, requirements) / "bin/python"


def _with_airflow(version):
    python = _oldest_python if version.startswith("2.5.") else lambda: sys.executable
    requirements = [f"apache-airflow=={version}", *BESIDE_AIRFLOW[version]]
    return _with_packages(f"airflow-{version}", python, requirements, COMPILED_FOR_AIRFLOW)


def _oldest_python():
    """uv finds or downloads one, where there is neither pyenv's nor conda-forge's."""
    if found := next(Path.home().glob(".pyenv/versions/3.10.*/bin/python"), None):
        return found
    if shutil.which("micromamba"):
        create = ["micromamba", "create", "--yes", "--override-channels", "--channel", "conda-forge"]
        _run([*create, "--prefix", KEPT_IN / "python3.10", "python=3.10"])
        return KEPT_IN / "python3.10/bin/python"
    return "3.10"


def _with_packages(name, find_python, requirements, compiled=None):
    def build(folder):
        _run(["uv", "venv", "--python", find_python(), folder], ["uv", "pip", "install", "-p", folder, *requirements])
        if compiled:
            _run([folder / "bin/python", "-c", f"import {compiled}"])

    return _built(name, [requirements, compiled], build)


def _named_in_settings(turnout, folder):
    turnout.set("turnout", "python", folder)
    turnout.env |= NO_TELEMETRY | NO_CLOUD_METADATA | {"AIRFLOW_HOME": str(turnout.folder / "airflow_home")}
    return folder


def _built(name, recipe, build):
    KEPT_IN.mkdir(parents=True, exist_ok=True)
    folder = KEPT_IN / name
    stamp = folder / f"built-{hashlib.sha256(repr([recipe, sys.version]).encode()).hexdigest()[:16]}"
    with (KEPT_IN / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            (next(folder.glob("lib/*/site-packages")) / "fewer_collections.pth").write_text(FEWER_COLLECTIONS)
            stamp.touch()
    return folder


def _with_turnout(folder, requirements):
    _run(
        ["uv", "venv", "--python", sys.executable, folder],
        ["uv", "pip", "install", "--python", folder, "--editable", ROOT],
        [folder / "bin/turnout", "providers", "install", "-r", "requirements.txt"],
        requirements=requirements,
    )


def _run(*commands, requirements=()):
    """As a user would, and outside the checkout, whose settings would keep Airflow out on their own."""
    # The tests import a small part of what they install.
    env = os.environ | NO_TELEMETRY | {"UV_COMPILE_BYTECODE": "false"}
    with tempfile.TemporaryDirectory() as scratch:
        env |= {"AIRFLOW_HOME": scratch, "_AIRFLOW__AS_LIBRARY": "1"}
        Path(scratch, "requirements.txt").write_text("\n".join(requirements))
        for command in commands:
            done = subprocess.run(command, cwd=scratch, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
