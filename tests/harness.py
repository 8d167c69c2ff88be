"""Running the real `turnout` command against a home of its own."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
import warm_start

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parent.parent
DATE = "2026-02-14T14:02:00+00:00"
PATIENCE_SECONDS = int(os.environ.get("TEST_PATIENCE_SECONDS", 60))

PRELUDE = """\
import os, signal, sys, time
from datetime import datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG, task, task_group

HERE = Path(__file__).parent
"""


def wait_until(condition, seconds=PATIENCE_SECONDS, pause=0.02):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"Still false after {seconds} s: {condition}")
        time.sleep(pause)
    return value


def state_of(pid):
    """The letter that ps gives, such as T for stopped. Empty if there is no such process."""
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()[:1]


def is_alive(pid):
    return state_of(pid) not in ("", "Z")


class RunResult:
    """What `turnout run --json` gave. Tasks are named `id`, or `id[index]` if mapped."""

    def __init__(self, exit_code, stdout, stderr):
        assert stdout, stderr
        self.exit_code = exit_code
        self.logs = stderr
        self.json = json.loads(stdout)
        self.state = self.json["state"]
        self.tasks = {
            task["task_id"] + ("" if task["map_index"] < 0 else f"[{task['map_index']}]"): task
            for task in self.json["tasks"]
        }
        self.states = {name: task["state"] for name, task in self.tasks.items()}
        self.values = {name: task["return_value"] for name, task in self.tasks.items()}
        self.reasons = {name: task["reason"] for name, task in self.tasks.items()}


class Turnout:
    def __init__(self, folder):
        self.folder = folder
        # Where its programs are. A test in tests/environments points it at another environment.
        self.bin = BIN
        self.home = folder / "home"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "TURNOUT"))}
        self.env = inherited | {"TURNOUT_HOME": str(self.home), "COLUMNS": "200"}
        self._started = []
        if python := os.environ.get("TEST_PYTHON"):
            self.set("turnout", "python", python)

    def set(self, section, key, value):
        self.env[f"AIRFLOW__{section}__{key}".upper()] = str(value)

    def write(self, source, name="dag.py", prelude=PRELUDE):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # In one step, since a scheduler may be watching.
        partial = path.with_suffix(".partial")
        partial.write_text(prelude + textwrap.dedent(source))
        return partial.replace(path)

    def add_dag(self, source, name="dag.py"):
        return self.write(source, f"home/dags/{name}")

    def __call__(self, *args, program="turnout", exits=0):
        """Runs a command to its end. `exits` is the status that it must have, or None for any."""
        command = [self.bin / program, *map(str, args)]
        if program == "turnout" and self._can_start_warm:
            done = warm_start.run(command, self.env, self.folder)
        else:
            done = subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True, text=True)
        assert exits in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def rows(self, *args):
        return json.loads(self(*args, "-o", "json").stdout)

    def run(self, source, *args):
        """Runs DAG source, which follows PRELUDE, or the file at a Path."""
        path = source if isinstance(source, Path) else self.write(source)
        done = self("run", path, "--json", *args, exits=None)
        return RunResult(done.returncode, done.stdout, done.stderr)

    def start(self, *args):
        """Starts a command. Its output goes to the files at the process's `.out` and `.err`."""
        out, err = (self.folder / f"{len(self._started)}.{name}" for name in ("out", "err"))
        command = [self.bin / "turnout", *map(str, args)]
        if self._can_start_warm:
            process = warm_start.Process(command, self.env, self.folder, out, err)
        else:
            with out.open("w") as stdout, err.open("w") as stderr:
                process = subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=stdout, stderr=stderr)
            process.out, process.err = out, err
        self._started.append(process)
        return process

    @property
    def _can_start_warm(self):
        return self.bin == BIN and warm_start.suits(self.env)

    def finish(self, process):
        """The result of a started `run --json`."""
        return RunResult(process.wait(), process.out.read_text(), process.err.read_text())

    def close(self):
        for process in self._started:
            process.send_signal(signal.SIGTERM)
            process.wait()
