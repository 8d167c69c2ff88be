"""Libraries are imported once, and a task cannot tell."""

import itertools
import json
import subprocess
import sys
import textwrap

import pytest
from harness import wait_until
from team_environment import TeamEnvironment

pytestmark = pytest.mark.deployment

PRELOADED = "sys.modules['turnout.runner.libraries.preloaded'].libraries.by_module"
COUNTED = """
import os
with open(os.environ["TEST_SHARED"] + "/imports", "a") as imports:
    imports.write(__name__ + "\\n")
"""
SHARED = {
    "base/__init__.py": "class Frame: pass\nLIMIT = 1",
    "base/plugin.py": "import base\nbase.LIMIT = 2",
    "accessor.py": "import base\nbase.Frame.extra = 'added'",
    "patcher.py": "import json\nplain = json.dumps\njson.dumps = lambda *a, **k: plain(*a, **k) + ' '",
    "rival.py": "import json\nplain = json.dumps\njson.dumps = lambda *a, **k: ' ' + plain(*a, **k)",
    "globals_setter.py": """
        import builtins, os, sys, warnings
        builtins.MARK, os.environ["SET_BY_LIBRARY"] = "mark", "yes"
        sys.path.insert(0, "/vendored")
        warnings.simplefilter("error", FutureWarning)
        sys.modules["base_alias"] = sys.modules[__name__]
    """,
    "reader.py": "import os\nMODE = os.environ.get('READER_MODE')",
    "reader_user.py": "from reader import MODE",
    "optional.py": "try:\n    from site_config import VALUE\nexcept ImportError:\n    VALUE = None",
    "outer.py": "import inner\nREADY = True",
    "inner.py": "import outer\nIS_FIRST = hasattr(outer, 'READY')",
    "opentelemetry/context.py": "import uuid\ndef create_key(name): return f'{name}-{uuid.uuid4()}'",
    "tracer.py": "from opentelemetry.context import create_key\nKEY = create_key('span')",
    "dice.py": "import random\nown, fixed = random.Random(), random.Random(1)",
    "flusher.py": """
        import atexit, os
        rows = []
        atexit.register(lambda: open(os.environ["TEST_SHARED"] + "/flushed", "a").write(f"{rows}\\n"))
    """,
}
UNSHARED = {
    "threaded.py": "from threading import *\n(worker := Thread(target=Event().wait, daemon=True)).start()",
    "uses_threaded.py": "from threaded import worker",
    "connected.py": "import socket\nends = socket.socketpair()",
    "session_id.py": "import uuid\nID = uuid.uuid4().hex",
    "scratch.py": "import os, tempfile\nFOLDER = tempfile.mkdtemp(dir=os.environ['TEST_SHARED'])",
    "dated.py": "import datetime\nDAY = str(datetime.date.today())",
    "drawn.py": "import random\nNUMBER = random.random()",
    "noisy.py": "import logging\nlogging.root.setLevel(5)",
    "asker.py": "from airflow.models import Variable\nVALUE = Variable.get('asked', 'unset')",
    "crasher.py": "import os, sys\nif 'AIRFLOW_CTX_TASK_ID' not in os.environ: os._exit(3)",
    "excluded.py": "",
}
# Each is the body of a task, which says what it sees.
BODIES = {
    "nothing": """
        import builtins, json, logging, warnings
        names = [name for name in ("base", "patcher", "dice", "base_alias") if name in sys.modules]
        is_strict = ("error", None, FutureWarning, None, 0) in warnings.filters
        state = [hasattr(builtins, "MARK"), os.getenv("SET_BY_LIBRARY"), "/vendored" in sys.path, is_strict]
        return [names, state, json.dumps(1), logging.root.level]
    """,
    "base": "import base; return [base.LIMIT, hasattr(base, 'plugin'), hasattr(base.Frame, 'extra')]",
    "base_and_more": "import accessor; from base import plugin, Frame; return [plugin.base.LIMIT, Frame.extra]",
    "both_patches": "import json, patcher, rival; return json.dumps(1)",
    "globals": """
        import globals_setter, base_alias, warnings
        return [MARK, os.environ["SET_BY_LIBRARY"], sys.path[0], warnings.filters[0][0], base_alias.__name__]
    """,
    "variable_first": "os.environ['READER_MODE'] = 'set'; import reader_user; return reader_user.MODE",
    "variable_later": "import reader_user; os.environ['READER_MODE'] = 'set'; return [reader_user.MODE]",
    "mocked": "sys.modules['reader'] = type('M', (), {'MODE': 1}); import reader_user; return reader_user.MODE",
    "shadowed": "sys.path.insert(0, str(HERE / 'own')); import base, optional; return [base.LIMIT, optional.VALUE]",
    "anew": "import reader; del sys.modules['reader']; import reader as again; return again is reader",
    "found": "import importlib.util as u; return [u.find_spec('base').origin, 'base' in sys.modules]",
    "flushes": "import flusher; flusher.rows.append('row')",
    "thread": "import uses_threaded; return uses_threaded.worker.is_alive()",
    "cycle": "import outer; return outer.inner.IS_FIRST",
    "asyncio_task": "import asyncio\nasync def get(): return bool(asyncio.current_task())\nreturn asyncio.run(get())",
    "fixed_dice": "import dice; return dice.fixed.random()",
}


def source_of(bodies):
    functions = (
        f"@task\ndef {name}():\n{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
        for name, body in bodies.items()
    )
    return "\n".join(functions) + f"with DAG('d'): {', '.join(f'{name}()' for name in bodies)}\n"


class Team:
    def __init__(self, site, libraries):
        self.site, self._numbers = site, itertools.count()
        self.environment = TeamEnvironment(site.folder / "venv")
        self.environment.install("all", 1, {name: COUNTED + textwrap.dedent(text) for name, text in libraries.items()})
        site.set("turnout", "python", self.environment.python)

    def run(self):
        """Gives what each task returned, and the libraries that were imported meanwhile."""
        (imports := self.site.shared / "imports").write_text("")
        self.site.trigger(run_id := f"r{next(self._numbers)}")
        assert self.site.ended(run_id) == "success"
        query = "SELECT task_id, value FROM turnout_xcoms x JOIN turnout_runs r ON r.id = x.run WHERE run_id = :r"
        return {task: json.loads(value) for task, value in self.site.sql(query, r=run_id)}, imports.read_text().split()

    def run_once_preloaded(self, name):
        return wait_until(lambda: (result := self.run()) and name not in result[1] and result)


def test_a_task_sees_what_a_fresh_process_would_and_unsafe_libraries_are_left_to_it(turnout):
    team = Team(turnout, SHARED | UNSHARED)
    names = [name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in UNSHARED | SHARED]
    names.insert(0, "asyncio")
    # With the last of them preloaded, all have been tried.
    varying = {"everything": f"import {', '.join(names)}; return [dice.own.random(), session_id.ID, scratch.FOLDER]"}
    turnout.write("LIMIT = 'own'", "home/dags/own/base.py", prelude="")
    turnout.write("VALUE = 'own'", "home/dags/own/site_config.py", prelude="")
    turnout.add_dag(source_of(varying | BODIES))
    turnout.set("turnout", "unshared_libraries", "*")
    expected = turnout.run(turnout.home / "dags/dag.py").values
    turnout.set("turnout", "unshared_libraries", "excluded")
    scheduler = turnout.scheduler()

    first, _ = team.run_once_preloaded("flusher")
    (turnout.shared / "flushed").write_text("")
    second, imported = team.run()

    assert all(map(lambda one, other: one != other, first.pop("everything"), second.pop("everything")))
    del expected["everything"], expected["flushes"]
    assert second == expected
    assert expected["both_patches"] == " 1 " and expected["shadowed"] == ["own", "own"]
    assert sorted(wait_until(lambda: (lines := (turnout.shared / "flushed").read_text().split())[1:] and lines)) == [
        "['row']",
        "[]",
    ]
    # Those that a task needed in another state are imported again by that task alone.
    assert set(imported) == {*(name[:-3] for name in UNSHARED), "rival", "reader", "reader_user", "optional"}
    assert "threaded is not preloaded, since its import leaves a thread running" in scheduler.out.read_text()


def test_libraries_are_remembered_or_named_and_one_that_read_a_changed_file_is_imported_again(turnout):
    configured = "VALUE = open(os.environ['TEST_SHARED'] + '/config').read()"
    team = Team(turnout, {"configured.py": configured, "named.py": ""})
    (config := turnout.shared / "config").write_text("old")
    turnout.add_dag(source_of({"t": "import configured; return configured.VALUE"}))
    scheduler = turnout.scheduler()
    assert team.run_once_preloaded("configured")[0] == {"t": "old"}
    config.write_text("newer")
    wait_until(lambda: team.run()[0] == {"t": "newer"})
    scheduler.terminate()
    scheduler.wait()

    (imports := turnout.shared / "imports").write_text("")
    turnout.set("turnout", "shared_libraries", "named, absent")
    scheduler = turnout.scheduler()
    wait_until(lambda: "No module named 'absent'" in scheduler.out.read_text())
    wait_until(lambda: sorted(imports.read_text().split()) == ["configured", "named", "named"])


def test_a_fork_server_that_has_used_a_library_itself_can_take_in_more(turnout):
    # After many forks, a large server imports ctypes, and so struct, to move into huge pages.
    team = Team(turnout, {"large.py": "import struct\nROWS = list(range(2 * 10**6))", "late.py": ""})
    bodies = {f"t{number}": "import large" for number in range(20)}
    turnout.add_dag("print('each try is forked from the server')\n" + source_of(bodies))
    turnout.scheduler()
    team.run_once_preloaded("large")
    turnout.add_dag(source_of({"t": f"import late, large; return 'late' in {PRELOADED}"}))
    wait_until(lambda: team.run()[0] == {"t": True})
    assert team.run()[1] == []


# A task takes long enough over it for the file to be imported again, and the fork server until the test lets it go.
HELD_UP = """
import os, time
if "AIRFLOW_CTX_TASK_ID" in os.environ:
    time.sleep(1)
while "AIRFLOW_CTX_TASK_ID" not in os.environ and not os.path.exists(os.environ["TEST_SHARED"] + "/every.open"):
    time.sleep(0.02)
"""


def test_no_task_is_lost_when_a_library_arrives_after_a_file_has_given_up_waiting_for_it(turnout):
    Team(turnout, {"held_up.py": HELD_UP})
    run = turnout.run("""
        def first():
            import held_up

        with DAG("d"):
            last = task(first)() >> task(lambda: (SHARED / "every.open").touch(), task_id="let_go")()
            for number in range(40):
                last = last >> noting(f"t{number}")
    """)
    assert run.state == "success", run.logs


REGISTERING = {
    # It stands for a registry in compiled code, such as protobuf's.
    "registry.py": """
        import markupsafe
        names = []
        def add(name):
            assert name not in names, f"{name} is registered already"
            names.append(name)
    """,
    "refused.py": "import registry, uuid\nregistry.add('refused')\nID = uuid.uuid4()",
    "reader.py": "import registry\nregistry.add('reader')\nMODE = os.environ.get('READER_MODE')",
}


def test_a_library_that_is_refused_leaves_nothing_in_the_registry_of_another(turnout):
    team = Team(turnout, REGISTERING)
    turnout.add_dag(source_of({"t": "import refused, reader, registry; return sorted(registry.names)"}))
    turnout.scheduler()

    assert team.run_once_preloaded("reader")[0] == {"t": ["reader", "refused"]}


def test_a_file_that_needs_a_library_anew_gets_the_compiled_code_under_it_anew_too(turnout):
    team = Team(turnout, REGISTERING)
    turnout.add_dag(source_of({"t": "import reader; return reader.MODE"}))
    turnout.scheduler()
    team.run_once_preloaded("reader")

    head = "os.environ['READER_MODE'] = 'set'\nimport reader\n"
    turnout.add_dag(head + source_of({"t": "return reader.MODE"}))

    wait_until(lambda: team.run()[0] == {"t": "set"})


def test_a_plugin_that_needs_a_library_anew_is_imported_without_the_shared_ones(turnout):
    team = Team(turnout, REGISTERING)
    turnout.add_dag(source_of({"t": "import reader"}))
    turnout.scheduler()
    team.run_once_preloaded("reader")

    plugin = """
        import os
        os.environ["READER_MODE"] = "set"
        import reader
        with open(os.environ["TEST_SHARED"] + "/mode", "w") as mode:
            mode.write(reader.MODE)
    """
    turnout.write(textwrap.dedent(plugin), "home/plugins/setter.py", prelude="")

    wait_until(lambda: (mode := turnout.shared / "mode").exists() and mode.read_text() == "set")


def test_a_package_is_not_put_off_for_importing_a_module_of_its_own_that_is_wanted_later():
    script = """
        from turnout.runner.libraries.preloaded import libraries
        from turnout.runner.forking.preloading import Preloader
        libraries.install()
        assert Preloader((), ["tomllib", "tomllib._parser"]).load("tomllib") is None
        assert "tomllib._parser" in libraries.by_module
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)


@pytest.mark.parametrize("place", ["top", "task"])
def test_a_variable_that_compiled_code_reads_is_set_before_it_is_loaded(turnout, place):
    counts = "import numpy; numpy.ones((200, 200)) @ numpy.ones((200, 200)); return len(os.listdir('/proc/self/task'))"
    turnout.env["OPENBLAS_NUM_THREADS"] = "1"
    turnout.add_dag(source_of({"t": f"import numpy; return 'numpy' in {PRELOADED}"}))
    sets = "os.environ['OPENBLAS_NUM_THREADS'] = '2'"
    head, body = (f"{sets}\nimport numpy\n", counts) if place == "top" else ("", f"{sets}; {counts}")
    path = turnout.add_dag(head + source_of({"t": body}).replace("DAG('d')", "DAG('sets')"), "sets.py")
    expected = turnout.run(path).values["t"]
    turnout.scheduler()
    for number in itertools.count():
        turnout.trigger(f"r{number}", "d", "--wait")
        if turnout.sql("SELECT 1 FROM turnout_xcoms WHERE value = 'true'"):
            break

    turnout.trigger("r", "sets", "--wait")
    assert turnout.sql("SELECT value FROM turnout_xcoms ORDER BY at DESC LIMIT 1") == [(str(expected),)]
