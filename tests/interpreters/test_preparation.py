"""Finding an interpreter, refusing an unfit one, and supplying the libraries that it lacks."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import pytest
from harness import ROOT
from packaging.requirements import Requirement
from team_environment import TeamEnvironment, contents

from turnout import interpreters, settings
from turnout.core.errors import UserError
from turnout.interpreters import libraries, preparation


@pytest.fixture
def team(tmp_path):
    return TeamEnvironment(tmp_path / "team")


def printed(team, code):
    env = interpreters.runtime_command(str(team.python), "this").env
    return subprocess.run([team.python, "-c", code], env=env, stdout=subprocess.PIPE, text=True).stdout.split()


@pytest.mark.parametrize("written", ["~/team/bin/python", "~/team", "team/", "./team/bin", "python", ' "~/team" '])
def test_each_way_to_name_a_venv_gives_its_own_link(team, tmp_path, monkeypatch, written):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(team.folder / "bin"))

    assert interpreters.find(written) == str(team.python)


def _replaced_by(team, text, mode=0o755):
    team.python.unlink()
    team.python.write_text(text)
    team.python.chmod(mode)


def _posing(team, statement):
    (team.packages / "pose.pth").write_text(f"import sys, platform; {statement}")


UNFIT = {
    "there is no such file": lambda team: team.python.unlink(),
    "a folder with no bin/python": lambda team: (team.python.unlink(), team.python.mkdir()),
    "a link to /gone/python, which is gone": lambda team: (
        team.python.unlink(),
        team.python.symlink_to("/gone/python"),
    ),
    "cannot be started .Permission denied": lambda team: _replaced_by(team, "", 0o644),
    "not Python, or is broken.*status 3.\n +oh": lambda team: _replaced_by(team, "#!/bin/sh\necho oh >&2; exit 3"),
    "Python 3.9.18, which is too old": lambda team: _posing(team, "sys.version_info = 3, 9, 18"),
    "it is PyPy": lambda team: _posing(team, "platform.python_implementation = lambda: 'PyPy'"),
    "its venv has no .*site-packages": lambda team: shutil.rmtree(team.packages),
    "its venv has no .*pyvenv.cfg": lambda team: (team.folder / "pyvenv.cfg").unlink(),
}


@pytest.mark.parametrize("message", UNFIT)
def test_an_unfit_interpreter_is_refused_with_the_cause(team, message):
    UNFIT[message](team)

    with pytest.raises(UserError, match=message):
        interpreters.check(str(team.python))


def test_the_teams_release_wins_unless_it_cannot_work(team):
    team.install("pluggy", "1.0.0", {"pluggy.py": "__version__ = 'theirs'"})
    team.install("msgspec", "0.12.0", {"msgspec.py": "__version__ = 'theirs'"})

    found = printed(team, "import pluggy as a, msgspec as b, jinja2 as c; print(*(m.__version__ for m in (a, b, c)))")

    assert found == ["theirs", metadata.version("msgspec"), metadata.version("jinja2")]
    # An installer finds no files of the server's to remove.
    about = "from importlib.metadata import *; print(version('msgspec'), files('msgspec'))"
    assert printed(team, about) == [metadata.version("msgspec"), "None"]


def test_processes_that_prepare_at_once_share_one_folder_and_a_deleted_one_comes_back(team):
    with ThreadPoolExecutor() as pool:
        folders = set(pool.map(lambda _: preparation._prepare(str(team.python), {})[0].path, range(3)))
    assert [str(each) for each in (settings.home() / "runtime").iterdir()] == list(folders)

    interpreters.check(str(team.python))
    shutil.rmtree(settings.home())

    assert printed(team, "import turnout; print(turnout.__name__)") == ["turnout"]


def test_a_library_that_the_server_cannot_lend_is_installed_once_into_the_home(team, tmp_path, monkeypatch):
    (index := tmp_path / "index").mkdir()
    for installer in ("PIP", "UV"):
        monkeypatch.setenv(f"{installer}_FIND_LINKS", str(index))
    for flag in ("PIP_NO_INDEX", "UV_OFFLINE", "UV_NO_CACHE", "UV_NO_CONFIG"):
        monkeypatch.setenv(flag, "1")
    monkeypatch.setattr(libraries, "NEEDED", ("tiny-library>=1",))
    before = contents(team.folder)

    with pytest.raises(UserError, match=r"(?s)needs tiny-library>=1 .* install --target .*'tiny-library>=1'"):
        interpreters.check(str(team.python))

    with zipfile.ZipFile(index / "tiny_library-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "SIZE = 1")
        about = "tiny_library-1.0.dist-info"
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: tiny-library\nVersion: 1.0\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/RECORD", f"tiny.py,,\n{about}/METADATA,,\n{about}/WHEEL,,\n{about}/RECORD,,\n")
    assert printed(team, "import tiny; print(tiny.SIZE)") == ["1"]
    assert contents(team.folder) == before

    shutil.rmtree(index)
    assert printed(TeamEnvironment(tmp_path / "another"), "import tiny; print(tiny.SIZE)") == ["1"]


def test_the_server_is_started_without_what_a_task_has_put_on_the_path(team):
    code = (
        "import os; from turnout import interpreters; os.environ['PYTHONPATH'] += ':/a/task/s'; "
        "argv, env = interpreters.server_command('turnout'); print(argv[0], env.get('PYTHONPATH'))"
    )

    assert printed(team, code) == [sys.executable, str(os.environ.get("PYTHONPATH"))]


def test_each_dependency_is_either_supplied_to_the_runtime_or_forbidden_there():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    contract = next(each for each in project["tool"]["importlinter"]["contracts"] if "few libraries" in each["name"])
    packages = metadata.packages_distributions()
    forbidden = {name.lower().replace("_", "-") for each in contract["forbidden_modules"] for name in packages[each]}
    supplied = {Requirement(each).name for each in libraries.NEEDED}
    dependencies = {Requirement(each).name for each in project["project"]["dependencies"]}

    assert dependencies - forbidden == supplied
