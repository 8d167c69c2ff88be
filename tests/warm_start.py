"""Running `turnout` in a process that is forked with its libraries already imported.

The tests give thousands of commands, and importing SQLAlchemy is half the cost of each. Nothing of Turnout's own is
imported beforehand.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_server = multiprocessing.get_context("forkserver")
_server.set_forkserver_preload([__name__, "click", "msgspec", "sqlalchemy.dialects.sqlite", "sqlite3"])
_AT_IMPORT = dict(os.environ)


def suits(env):
    """Python reads these as it starts."""
    return all(env[name] == _AT_IMPORT.get(name) for name in env if name.startswith(("PYTHON", "LC_", "LANG", "TZ")))


def run(command, env, cwd):
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "out"), Path(folder, "err")
        process = _server.Process(target=_become, args=(list(map(str, command)), env, cwd, outputs))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, process.exitcode, *(each.read_text() for each in outputs))


def _become(command, env, cwd, outputs):
    for descriptor, path in enumerate(outputs, start=1):
        with path.open("a") as output:
            os.dup2(output.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")
