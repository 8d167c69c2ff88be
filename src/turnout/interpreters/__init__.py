"""Starting Python: a module of the runtime in a team's interpreter, or a module of the server in its own.

An interpreter is an absolute path. Its links are never resolved, since a venv's Python finds its packages by the link.
"""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, NoReturn

from turnout import settings
from turnout.interpreters import runtime_folder
from turnout.interpreters.installed import package_folders
from turnout.interpreters.runtime_folder import RuntimeFolder

# What `-P -m` does from Python 3.11 on: a file in the current folder cannot shadow one of Python's modules.
_RUN_MODULE = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "import runpy; runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


class Command(NamedTuple):
    argv: list[str]
    env: Mapping[str, str]

    def execute(self) -> NoReturn:
        """Replaces this process."""
        sys.stdout.flush()
        sys.stderr.flush()
        os.execve(self.argv[0], self.argv, self.env)


def find(written: str) -> str:
    """The interpreter that a user means by a path, an environment's folder or a name on the PATH. It may not exist."""
    written = written.strip()
    if len(written) > 1 and written[0] == written[-1] and written[0] in "'\"":
        written = written[1:-1]
    if os.sep not in written:
        import shutil

        written = shutil.which(written) or written
    path = settings.absolute(written)
    if not path.is_dir():
        return str(path)
    inside = [folder / name for folder in (path / "bin", path) for name in ("python", "python3")]
    return str(next(filter(os.path.lexists, inside), path))


def default() -> str:
    """The interpreter of [turnout] python, or else the server's."""
    if is_named():
        return find(settings.text("turnout", "python"))
    return folder.server if (folder := runtime_folder.current()) else sys.executable


def is_named() -> bool:
    return bool(settings.text("turnout", "python").strip())


def is_own(interpreter: str) -> bool:
    """Whether it is the one that runs this process. The python and python3 of one environment are the same."""
    given, own = Path(interpreter), Path(sys.executable)
    return given == own or (given.parent == own.parent and given.exists() and given.samefile(own))


def in_runtime() -> bool:
    """Whether this process is in a team's interpreter, where the server's modules cannot be imported."""
    return runtime_folder.current() is not None


def check(interpreter: str) -> None:
    """Raises a UserError if the runtime cannot run there. Otherwise, it has all that it needs from now on."""
    _folder_for(interpreter)


def search_path(interpreter: str) -> list[str]:
    """The interpreter's own sys.path."""
    return folder.search_path if (folder := _folder_for(interpreter)) else sys.path


def watched_folders(interpreter: str) -> list[str]:
    """Where a package that is installed or upgraded changes what a process in the interpreter would import."""
    return folder.watched if (folder := _folder_for(interpreter)) else package_folders(sys.path)


def completed(env: Mapping[str, str]) -> Mapping[str, str]:
    """Adds to the variables that a task chose for a command, so that `python` and `airflow` mean the same as ever."""
    return folder.completed(env) if (folder := runtime_folder.current()) else env


def runtime_command(interpreter: str, module: str, *arguments: str) -> Command:
    """`python -m module`, where `import airflow` gives Turnout."""
    if not (folder := _folder_for(interpreter)):
        return server_command(module, *arguments)
    return Command([interpreter, "-c", _RUN_MODULE, module, *arguments], folder.variables(os.environ))


def python_command(interpreter: str, *arguments: str) -> Command:
    """`python ...` as a user would type it, but where `import airflow` gives Turnout, even beside real Airflow."""
    env = _prepared(interpreter).variables(os.environ)
    # A suite that chooses a home of its own must not be left with the real one's settings, and so with its database.
    for name in {"AIRFLOW_HOME", "AIRFLOW_CONFIG"} - os.environ.keys():
        env.pop(name, None)
    return Command([interpreter, *arguments], env)


def server_command(module: str, *arguments: str, env: Mapping[str, str] | None = None) -> Command:
    """`python -m module`, with none of a team's packages on the path. `env` is this process's by default."""
    folder, env = runtime_folder.current(), os.environ if env is None else env
    python, env = (folder.server, folder.variables_of_server(env)) if folder else (sys.executable, env)
    return Command([python, "-P", "-m", module, *arguments], env)


def _folder_for(interpreter: str) -> RuntimeFolder | None:
    """The server's own interpreter needs none."""
    current = runtime_folder.current()
    if is_own(interpreter) or (current and interpreter == current.interpreter):
        return current
    if current:
        raise RuntimeError("Only the server can prepare another interpreter.")
    return _prepared(interpreter)


def _prepared(interpreter: str) -> RuntimeFolder:
    from turnout.interpreters import preparation

    named = {settings.variable("turnout", "python"): default()} if is_named() else {}
    return preparation.prepared(interpreter, settings.locations() | named)
