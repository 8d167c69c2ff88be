"""Asking an interpreter what it is, and refusing one that the runtime cannot run in."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from turnout.core.errors import UserError, process_ending

OLDEST = (3, 10)
_PATIENCE_SECONDS = 60
_MARK = "turnout-probe:"
# Any Python can run this, so that one which is too old can say so. A .pth file may print something before the mark.
_PROGRAM = f"""
import sys
sys.path[:] = filter(None, sys.path)
import json, os, platform, sysconfig
print("\\n{_MARK}" + json.dumps(dict(
    implementation=platform.python_implementation(),
    version=sys.version_info[:3],
    abi=sysconfig.get_config_var("SOABI"),
    executable=sys.executable,
    prefix=sys.prefix,
    base_prefix=getattr(sys, "base_prefix", sys.prefix),
    purelib=sysconfig.get_path("purelib"),
    path=sys.path,
)))
"""


class Python(NamedTuple):
    implementation: str
    version: list[int]
    # Two interpreters can load the same compiled modules if this is the same.
    abi: str
    executable: str
    prefix: str
    base_prefix: str
    purelib: str
    path: list[str]

    @property
    def release(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def is_venv(self) -> bool:
        return self.prefix != self.base_prefix


class Unfit(UserError):
    def __init__(self, interpreter: str, problem: str) -> None:
        super().__init__(
            f"DAG files cannot be run with the interpreter {interpreter}: {problem}\n"
            "[turnout] python, or a source's own `python`, must name a CPython of {}.{} or later, ".format(*OLDEST)
            + "such as /opt/airflow/venv/bin/python."
        )


def examine(interpreter: str) -> Python:
    if problem := _problem_of_file(Path(interpreter)):
        raise Unfit(interpreter, problem)
    python = _ask(interpreter)
    if problem := _problem_of_python(python):
        raise Unfit(interpreter, problem)
    return python


def _problem_of_file(file: Path) -> str | None:
    if os.path.isdir(file):
        return "it is a folder with no bin/python in it."
    if os.path.islink(file) and not os.path.exists(file):
        return f"it is a link to {os.path.realpath(file)}, which is gone. Make the environment again."
    if not os.path.lexists(file):
        could_be_name = file.parent == Path.cwd()
        return f"there is no such file{f', and no {file.name} on the PATH' if could_be_name else ''}."
    return None


def _ask(interpreter: str) -> Python:
    try:
        done = subprocess.run(
            [interpreter, "-B", "-c", _PROGRAM],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
        )
    except OSError as error:
        raise Unfit(interpreter, f"it cannot be started ({error.strerror}).") from None
    except subprocess.TimeoutExpired:
        raise Unfit(interpreter, f"it did not answer in {_PATIENCE_SECONDS} s.") from None
    if answers := [line for line in done.stdout.splitlines() if line.startswith(_MARK)]:
        return Python(**json.loads(answers[0].removeprefix(_MARK)))
    said = "".join(f"\n    {line[:200]}" for line in done.stderr.strip().splitlines()[-5:])
    raise Unfit(interpreter, f"it is not Python, or is broken. It {process_ending(done.returncode)}.{said}")


def _problem_of_python(python: Python) -> str | None:
    if python.implementation != "CPython":
        return f"it is {python.implementation}."
    if tuple(python.version) < OLDEST:
        return f"it is Python {python.release}, which is too old."
    # In both of these cases Python starts without complaint, and finds none of the environment's packages.
    if python.is_venv and not os.path.isdir(python.purelib):
        return f"it is Python {python.release} now, and its venv has no {python.purelib}. Make the venv again."
    folder = Path(python.executable).parent.parent
    if not python.is_venv and (folder / "bin/activate").exists() and not folder.samefile(python.prefix):
        return f"its venv has no {folder / 'pyvenv.cfg'}. Make the venv again."
    return None
