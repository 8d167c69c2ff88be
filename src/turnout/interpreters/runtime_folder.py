"""A folder in the home that puts the runtime into one interpreter, whose own environment is never written to.

first/          links to the runtime, and to the libraries whose release in the environment cannot work
site-packages/  goes last on the path, with links to the libraries that the environment lacks
site/           goes on PYTHONPATH. Its one module puts those two on the path, in this interpreter only
bin/            goes on PATH: `python` is this interpreter, and `airflow` and `turnout` are the server's command
about.json      a RuntimeFolder
"""

import functools
import os
from collections.abc import Mapping
from typing import NamedTuple

ABOUT = "about.json"
# The variables that decide what the server's interpreter imports, and which interpreter a name on the PATH means.
OF_SERVER = ("PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONPYCACHEPREFIX", "VIRTUAL_ENV")
PACKAGE = os.path.dirname(os.path.dirname(__file__))


class RuntimeFolder(NamedTuple):
    path: str
    # As the user named it, which may be a script that starts `executable`.
    interpreter: str
    executable: str
    # Its sys.prefix, if it is in a venv.
    venv: str | None
    search_path: list[str]
    # The folders of its installed packages, and of the server's, into which our links lead.
    watched: list[str]
    # Where bytecode goes that Python would write into the environment.
    bytecode: str
    server: str
    server_variables: dict[str, str]
    # The variables that name the home, the settings and the default interpreter, from any working directory.
    locations: dict[str, str]

    @property
    def first(self) -> str:
        return f"{self.path}/first"

    @property
    def last(self) -> str:
        return f"{self.path}/site-packages"

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env` as it is for a process in this interpreter."""
        result = {**env, **self.locations, **self._for_python(env)}
        result["PATH"] = _joined(*self._commands, env.get("PATH", os.defpath))
        # Tools such as uv would take the server's environment for the one to work on.
        if result.get("VIRTUAL_ENV") == os.path.dirname(os.path.dirname(self.server)):
            del result["VIRTUAL_ENV"]
            result |= {"VIRTUAL_ENV": self.venv} if self.venv else {}
        return result

    def completed(self, env: Mapping[str, str]) -> dict[str, str]:
        """A PATH that the task gives is kept, except that our commands hide those of this environment."""
        ours, theirs = self._commands
        path = env.get("PATH", _joined(theirs, "/usr/local/bin", os.defpath)).split(os.pathsep)
        if theirs in path and ours not in path:
            path.insert(path.index(theirs), ours)
        names_home = "TURNOUT_HOME" in env or "AIRFLOW_HOME" in env
        return {**({} if names_home else self.locations), **env, **self._for_python(env), "PATH": os.pathsep.join(path)}

    def variables_of_server(self, env: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in env.items() if name not in OF_SERVER} | self.server_variables

    @property
    def _commands(self) -> tuple[str, str]:
        return f"{self.path}/bin", os.path.dirname(self.executable)

    def _for_python(self, env: Mapping[str, str]) -> dict[str, str]:
        return {
            "PYTHONPATH": _joined(f"{self.path}/site", env.get("PYTHONPATH", "")),
            # This covers what Python imports before our module in site/, such as the code of .pth files.
            "PYTHONPYCACHEPREFIX": env.get("PYTHONPYCACHEPREFIX") or self.bytecode,
        }


@functools.cache
def current() -> RuntimeFolder | None:
    """The folder that this process imports Turnout from, if it is in a team's interpreter."""
    folder, name = os.path.split(os.path.dirname(PACKAGE))
    if name != "first" or not os.path.exists(about := f"{folder}/{ABOUT}"):
        return None
    import json

    with open(about, encoding="utf-8") as file:
        return RuntimeFolder(**json.load(file))


def _joined(*paths: str) -> str:
    """Each entry once, so that a process which starts another does not lengthen the variable."""
    return os.pathsep.join(dict.fromkeys(entry for path in paths if path for entry in path.split(os.pathsep)))
