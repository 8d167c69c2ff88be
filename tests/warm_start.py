"""Running `turnout` in a process that is forked with most of its modules already imported.

The tests give thousands of commands, and importing is most of the cost of each. `turnout.sdk` is left out, since it
reads settings as it is imported. The `airflow` command, and `turnout` in another environment, always start afresh.
"""

import contextlib
import gc
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_COMMANDS = (
    "api_server backfill celery check connections dags db diff pools run scheduler simulate tasks users variables why"
)
_MODULES = [
    *(f"turnout.cli.commands.{name}" for name in _COMMANDS.split()),
    *("turnout.operations.runs.foreground", "turnout.operations.runs.clear_and_mark", "turnout.worker.daemon"),
    "turnout.web.server",
    *("sqlalchemy.dialects.sqlite", "sqlite3", "sqlalchemy.dialects.postgresql", "psycopg", "cryptography.fernet"),
    *("celery.worker.consumer", "kombu.transport.redis"),
]
_server = multiprocessing.get_context("forkserver")
_server.set_forkserver_preload([__name__, *_MODULES])
_AT_IMPORT = dict(os.environ)


def suits(env):
    """Python reads these as it starts."""
    return all(env[name] == _AT_IMPORT.get(name) for name in env if name.startswith(("PYTHON", "LC_", "LANG", "TZ")))


class Process:
    """The part of subprocess.Popen that the tests use. The output goes to the files at `out` and `err`."""

    def __init__(self, command, env, cwd, out, err):
        self.out, self.err = out, err
        out.touch()
        err.touch()
        self._process = _server.Process(target=_become, args=(list(map(str, command)), env, cwd, (out, err)))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self):
        self._process.join()
        return self.returncode

    def send_signal(self, which):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, which)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(command, env, cwd):
    with tempfile.TemporaryDirectory() as folder:
        process = Process(command, env, cwd, Path(folder, "out"), Path(folder, "err"))
        try:
            process.wait()
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, process.poll(), process.out.read_text(), process.err.read_text())


def _become(command, env, cwd, outputs):
    assert "turnout.sdk" not in sys.modules
    for descriptor, path in enumerate(outputs, start=1):
        with path.open("a") as output:
            os.dup2(output.fileno(), descriptor)
    gc.freeze()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")
