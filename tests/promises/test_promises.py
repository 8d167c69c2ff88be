"""Nothing that users' programs or stored data rely on has gone. The text files here list those things."""

import subprocess
import sys
from pathlib import Path

import pytest
from promises.comparison import breaks, missing, read

pytestmark = pytest.mark.xdist_group("promises")

HERE = Path(__file__).parent
PROGRAMS = "a program written against an earlier release keeps working"
DATA = "what an earlier release stored or sent opens whole"
PROMISES = dict.fromkeys(["python_names", "airflow_names", "commands", "routes", "settings"], PROGRAMS)
PROMISES |= dict.fromkeys(["stored_formats", "stored_names"], DATA)


@pytest.fixture(scope="module")
def current_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("snapshot")
    # In a process of its own, since it changes the routers, and other tests may have changed our classes.
    subprocess.run([sys.executable, HERE / "snapshot.py", folder], env={"TURNOUT_HOME": str(folder)}, check=True)
    return folder


@pytest.mark.parametrize("name", PROMISES)
def test_the_code_keeps_to_the_snapshot(name, current_folder):
    recorded, current = read(HERE / f"{name}.txt"), read(current_folder / f"{name}.txt")
    if broken := list(breaks(recorded, current)):
        pytest.fail("\n  ".join([f"This breaks the promise that {PROMISES[name]}:", *broken]), pytrace=False)
    if added := [f"{subject}: {fact or 'all of it'}" for subject, fact in missing(current, recorded)]:
        advice = "These are new. To promise them from now on, run `uv run tests/promises/snapshot.py`:"
        pytest.fail("\n  ".join([advice, *added]), pytrace=False)


@pytest.mark.parametrize(
    ("current", "expected"),
    [
        ({}, ["tag A is gone"]),
        ({"tag A": [".x (required)"]}, ["tag A has lost `.y = 1`"]),
        ({"tag A": [".x (required)", ".y = 2"]}, ["tag A has lost `.y = 1`"]),
        ({"tag A": [".y = 1"]}, ["tag A has lost `.x (required)`"]),
        ({"tag A": [".x (required)", ".y = 1", ".z (required)"]}, ["tag A now requires `.z`"]),
        ({"tag A": [".x (required)", ".y = 1", ".y.a (required)"]}, ["tag A now requires `.y.a`"]),
        ({"tag A": [".x = 0", ".y = 1", ".z = None", ".z.a (required)"], "tag B": [".x (required)"]}, []),
    ],
)
def test_what_counts_as_a_break(current, expected):
    assert list(breaks({"tag A": [".x (required)", ".y = 1"]}, current)) == expected
