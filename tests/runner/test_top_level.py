"""Whatever a file does at its top level, each try gets what importing the file for that try would give it."""

import json
import random
import textwrap

import pytest
from harness import wait_until

from turnout.operations.workspace import Workspace

# The top level of each sets `value`. With it is a word of the reason why each try must run it again, or None.
PARTS = {
    "constant": ("value = [n * n for n in range(3)]", None),
    "dates": ("import pendulum; value = str(pendulum.datetime(2024, 1, 1, tz='Europe/Paris'))", None),
    "config": ("import yaml; value = yaml.safe_load((HERE / 'config.yaml').read_text())", None),
    "listing": ("value = sorted(each.name for each in HERE.glob('*.yaml')) + [(HERE / 'absent').exists()]", None),
    "variable": ("from airflow.sdk import Variable; value = Variable.get('key', 'unset')", None),
    "environment": ("os.environ['SET_AT_TOP'] = 'yes'; value = os.environ['SET_AT_TOP']", None),
    "unused_library": ("import numpy, random, tempfile, uuid; value = 1", None),
    "later": ("import random; value = lambda: random.random()", None),
    "exit_hook": ("import atexit; atexit.register(lambda: trace('exit')); value = 1", None),
    "clock": ("value = time.time_ns()", "clock"),
    "now": ("value = str(datetime.now())", "clock"),
    "today": ("import pendulum; value = str(pendulum.today())", "clock"),
    "days_ago": ("from airflow.utils.dates import days_ago; value = str(days_ago(1))", "clock"),
    "uuid": ("from uuid import uuid4; value = uuid4().hex", "random"),
    "generator": ("import random; value = random.Random().random", "random"),
    "seed": ("import random; random.seed(7); value = lambda: random.random()", "random"),
    "numpy_global": ("import numpy.random as r; value = r.rand()", "numpy"),
    "numpy_seed": ("from numpy.random import rand, seed; seed(7); value = lambda: rand()", "numpy"),
    "numpy_inside": ("def f():\n    import numpy\n    return str(numpy.datetime64('today'))\nvalue = f()", "numpy"),
    "folder": ("import tempfile; value = tempfile.mkdtemp(dir=os.environ['TEST_SHARED'])", "top level"),
    "pid": ("value = os.getpid()", "process id"),
    "writes": ("trace('top'); value = 1", "writes to"),
    "looks": ("value = (HERE / 'flag.txt').exists()", "looks at"),
    "process": ("import subprocess; value = subprocess.getoutput('echo $$')", "top level"),
    "prints": ("print('At the top'); value = 1", "prints"),
    "logs": ("import logging; logging.warning('At the top'); value = 1", "logs"),
    "handler": (
        "import logging.handlers as h, logging; log = logging.getLogger('audit')\n"
        "log.addHandler(h.MemoryHandler(9, 50, logging.FileHandler(SHARED / 'trace', delay=True)))\n"
        "value = lambda: log.warning('audit')",
        None,
    ),
    "connection": (
        "from airflow.sdk import BaseHook\ntry: BaseHook.get_connection('c')\nexcept Exception: value = 1",
        "connection",
    ),
    "database": (
        "import sqlite3; value = sqlite3.connect(':memory:').execute('select random()').fetchone()[0]",
        "database",
    ),
    "thread": ("from threading import *; Thread(target=Event().wait, daemon=True).start(); value = 1", "thread"),
    "sockets": ("import socket; ends = socket.socketpair(); value = 1", "connection or a file open"),
    "open_file": ("value = open(__file__).readline", "connection or a file open"),
    "clock_by_compiled_code": ("import functools; value = str(functools.partial(datetime.now)())", "clock"),
    "ctypes": ("import ctypes; value = ctypes.CDLL(None).getpid()", "ctypes"),
    "shared_memory": ("import mmap; value = mmap.mmap(-1, 9).read_byte", "mmap"),
    "profiler": ("import cProfile\nwith cProfile.Profile(): value = time.time()", "profiler"),
    "writes_to_stream": ("sys.stdout.write('At the top\\n'); value = 1", "prints"),
    "stream": ("import io; sys.stdout = io.StringIO(); value = 1", "standard stream"),
    "looks_at_folder": ("value = SHARED.is_dir()", "looks at"),
    "looks_at_code": ("value = (HERE / 'own/settings.py').exists()", "looks at"),
    "access": ("value = os.access(HERE / 'absent', os.R_OK)", "os.access"),
    "sizes": ("value = [each.stat().st_size for each in os.scandir(HERE / 'own')]", "DirEntry.stat"),
    "kernel": ("value = Path('/proc/self/stat').read_text()", "reads /proc"),
    "many_files": ("value = any(os.path.exists(SHARED / str(n)) for n in range(501))", "500 files"),
    "resolved": ("value = Path(__file__).resolve().parent.name", None),
    "script": ("import runpy; value = runpy.run_path(str(HERE / 'own/settings.py'))['X']", None),
    "stream_handler": (
        "import logging; shown = logging.Logger('shown'); shown.addHandler(logging.StreamHandler(sys.stdout))\n"
        "value = lambda: shown.warning('Shown')",
        None,
    ),
    "context": ("from airflow.sdk import get_parsing_context; value = get_parsing_context().task_id", "which DAG"),
}
TRACE = """
def trace(text):
    with open(os.environ["TEST_SHARED"] + "/trace", "a") as file:
        file.write(text + "\\n")
"""

pytestmark = pytest.mark.deployment


@pytest.fixture
def site(turnout):
    turnout.write("a: 1", "home/dags/config.yaml", prelude="")
    turnout.write("", "home/dags/flag.txt", prelude="")
    turnout.write("X = 1", "home/dags/own/settings.py", prelude="")
    return turnout


def test_a_file_runs_again_only_if_that_could_be_seen_and_its_details_say_why(site, monkeypatch):
    for name, (code, _) in PARTS.items():
        site.add_dag(f"{TRACE}{code}\ndag = DAG({name!r})", f"{name}_part.py")
    monkeypatch.setenv("TEST_SHARED", str(site.shared))
    with Workspace() as workspace:
        loaded = {each.loaded.graphs[0].dag_id: each.loaded for each in workspace.read([site.home / "dags"])}

    reasons = {name: loaded[name].unforkable for name in PARTS}
    assert {
        name: word if word and word in (reasons[name] or "") else reasons[name] for name, (_, word) in PARTS.items()
    } == {name: word for name, (_, word) in PARTS.items()}
    assert str(site.home / "dags/own/settings.py") in [each.path for each in loaded["script"].files_read]
    for path in (site.home / "dags").glob("*_part.py"):
        if path.stem not in ("clock_part", "variable_part"):
            path.unlink()
    modes = [site.rows("dags", "details", name)[0]["import_mode"] for name in ("clock", "variable")]
    assert modes[0] == "Each try runs the file again, since its top level reads the clock (time.time_ns)."
    assert modes[1].startswith("Tries are forked from one import, which depends on nothing but files and Variables")


@pytest.mark.parametrize("seed", range(4))
def test_tries_of_a_generated_file_see_what_they_do_with_an_import_for_each(site, seed):
    rng = random.Random(seed)
    shared = [name for name, (_, word) in PARTS.items() if not word]
    # With more than one part that must run again, one that is not noticed would be hidden by another.
    names = rng.sample(shared, 5) + rng.sample(sorted(PARTS.keys() - shared), seed % 2)
    source = "VALUES = {}\n"
    for name in rng.sample(names, len(names)):
        if rng.random() < 0.5:
            site.add_dag(TRACE + PARTS[name][0], f"{name}_helper.py")
            source += f"from {name}_helper import value\n"
        else:
            source += f"{TRACE}{PARTS[name][0]}\n"
        source += f"VALUES[{name!r}] = value\n"
    source += textwrap.dedent("""
        def look():
            return {name: value() if callable(value) else value for name, value in VALUES.items()}

        with DAG("d"):
            task(look, task_id="a")() >> task(look, task_id="b")() >> task(look, task_id="c")()
    """)
    path = site.add_dag(source)

    def observed():
        (trace := site.shared / "trace").write_text("")
        result = site.run(path)
        tries = list(result.values.values())
        # A value that is new in each try cannot be compared, but that it is new can.
        values = {name: [each[name] for each in tries] for name in names}
        kinds = {
            name: each[0] if len(set(map(json.dumps, each))) == 1 else len(set(each)) for name, each in values.items()
        }
        return kinds, trace.read_text().split(), [result.logs.count(each) for each in ("At the top", "INFO - Shown")]

    forked = observed()
    site.set("turnout", "import_per_task", True)
    assert forked == observed()
    assert "since [turnout] import_per_task is set" in site.rows("dags", "details", "d")[0]["import_mode"]


def test_a_later_try_gets_the_variable_and_the_file_as_they_are_by_then(site):
    (config := site.shared / "config").write_text("old")
    site("variables", "set", "token", "old")
    site.add_dag("""
        from airflow.sdk import Variable

        SEEN = Variable.get("token"), (SHARED / "config").read_text()

        @task(retries=2, retry_delay=0)
        def call(ti):
            note(" ".join(SEEN))
            gate(f"try-{ti.try_number}")
            assert ti.try_number == 3

        with DAG("d"):
            call(), gated("long")
    """)
    site.scheduler()
    site.trigger()
    site.reached("try-1")
    site("variables", "set", "token", "new")
    site.open("try-1")
    site.reached("try-2")
    config.write_text("newer")
    site.open("try-2")

    wait_until(lambda: "try-3" in site.notes)
    assert [each for each in site.notes if " " in each] == ["old old", "new old", "new newer"]
