"""Tests that need a Python environment of their own. They run with `pytest -m environments`."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import ROOT
from provider_servers import loop, remote, s3, web  # noqa: F401

KEPT_IN = Path(os.environ.get("TEST_ENVIRONMENTS_FOLDER", ROOT / ".ci/tools/environments"))
# A change to one of these can change what is installed.
DECIDING_FILES = (
    "pyproject.toml",
    "src/turnout/operations/packages/providers.py",
    "src/turnout/operations/packages/placeholders.py",
)
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "SCARF_NO_ANALYTICS": "true", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
NO_CLOUD_METADATA = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


def pytest_itemcollected(item):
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
        folder = _built(name, requirements)
        turnout.bin = folder / "bin"
        turnout.env |= NO_TELEMETRY | NO_CLOUD_METADATA
        turnout.env |= {"PATH": f"{turnout.bin}{os.pathsep}{turnout.env['PATH']}", "VIRTUAL_ENV": str(folder)}
        turnout.env.pop("PYTHONDONTWRITEBYTECODE", None)
        return folder

    return use


def _built(name, requirements):
    KEPT_IN.mkdir(parents=True, exist_ok=True)
    folder = KEPT_IN / name
    recipe = repr([requirements, sys.version, ROOT, *((ROOT / file).read_text() for file in DECIDING_FILES)])
    stamp = folder / f"built-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"
    with (KEPT_IN / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            shutil.rmtree(folder, ignore_errors=True)
            _build(folder, requirements)
            stamp.touch()
    return folder


def _build(folder, requirements):
    """As a user would, and outside the checkout, whose settings would keep Airflow out on their own."""
    # The tests import a small part of what they install.
    env = os.environ | {"UV_COMPILE_BYTECODE": "false"}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "requirements.txt").write_text("\n".join(requirements))
        for command in (
            ["uv", "venv", "--python", sys.executable, folder],
            ["uv", "pip", "install", "--python", folder, "--editable", ROOT],
            [folder / "bin/turnout", "providers", "install", "-r", "requirements.txt"],
        ):
            done = subprocess.run(command, cwd=scratch, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
