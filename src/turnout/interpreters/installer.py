"""Running pip or uv for an interpreter, which by default is the server's."""

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from turnout.core.errors import UserError


class Installer:
    def __init__(self, scratch: Path, python: str = sys.executable) -> None:
        # The installer also looks for wheels in this folder.
        self.scratch = scratch
        self._command = _command(scratch, python)
        self._with_scratch = "--find-links", str(scratch)

    def options(self, requirements: Iterable[str], constraints: Iterable[str] = ()) -> list[str]:
        """Writes the lines to files, and returns the options that name them. The next call overwrites the files."""
        options = []
        for kind, lines in (("requirement", list(requirements)), ("constraint", list(constraints))):
            if lines:
                file = self.scratch / f"{kind}s.txt"
                file.write_text("\n".join([*lines, ""]), encoding="utf-8")
                options += [f"--{kind}", str(file)]
        return options

    def install(self, *options: str) -> int:
        """Returns the installer's exit status. Its output goes to standard error."""
        # Make uv compile, as pip does. Compiling a large provider on first use could exceed a DAG file's timeout.
        environment = {"UV_COMPILE_BYTECODE": "true", **os.environ}
        command = [*self._command, *self._with_scratch, *options]
        return subprocess.run(command, stdout=sys.stderr, env=environment).returncode

    def dry_run_error(self, *options: str) -> str | None:
        """Does a dry run. Returns the installer's output if that fails, and otherwise None."""
        return self._error_of("--dry-run", *self._with_scratch, *options)

    def install_apart(self, requirement: str, folder: Path) -> str | None:
        """Installs one wheel into the folder, and nothing into the environment. Returns the output if that fails."""
        return self._error_of("--no-deps", "--only-binary", ":all:", "--target", str(folder), requirement)

    def _error_of(self, *options: str) -> str | None:
        command, environment = [*self._command, *options], os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
        return done.stdout + done.stderr if done.returncode else None


def _command(scratch: Path, python: str) -> list[str]:
    """An environment that has pip was most likely made with it, and its settings name the index to use."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", *([] if python == sys.executable else ["--python", python]), "install"]
    if uv := shutil.which("uv", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])):
        return [uv, "pip", "install", "--python", python]
    # Python bundles a pip, which can install into another environment.
    with_pip = scratch / "pip"
    if subprocess.run([sys.executable, "-m", "venv", with_pip], capture_output=True).returncode:
        raise UserError("There is neither pip nor uv to install with, and this Python cannot make a pip. Install uv.")
    return [str(with_pip / "bin" / "python"), "-m", "pip", "--python", python, "install"]
