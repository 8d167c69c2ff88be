"""An Airflow installation: its version, its settings, and read-only queries of its database."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from turnout import interpreters, settings
from turnout.core.errors import UserError, process_ending
from turnout.setting_names import Name
from turnout.store.db import address

T = TypeVar("T")

# The last migration of each release that changed Airflow's tables.
_RELEASES = {
    "290244fb8b83": "2.5",
    "98ae134e6fff": "2.6",
    "c804e5c76e3e": "2.6",
    "405de8318b3a": "2.7",
    "10b52ebd31f7": "2.8",
    "88344c1d9134": "2.8",
    "1949afb29106": "2.9",
    "686269002441": "2.9",
    "22ed7efa9da2": "2.10",
    "5f2621c13b39": "2.10",
    "29ce7909c52b": "3.0",
    "fe199e1abd77": "3.0",
    "cc92b33c6709": "3.1",
    "509b94a1042d": "3.1",
    "1d6611b6ab7c": "3.2",
    "d2f4e1b3c5a7": "3.3",
}
_PYTHON_ADVICE = "Give --python the interpreter that Airflow runs in, such as /opt/airflow/venv/bin/python."
_RUN_SCRIPT = (
    "import runpy, sys; sys.path[:] = filter(None, sys.path); runpy.run_path(sys.argv.pop(1), None, '__main__')"
)


class _LacksModule(UserError):
    """Such as the driver for a database."""


class _About(Struct):
    version: str
    resolved: dict[str, str]
    changed: list[tuple[str, str, str]]
    kind: str
    name: str
    columns: dict[str, frozenset[str]]


class _Answer(Struct):
    about: _About | None = None
    rows: msgspec.Raw = msgspec.Raw()
    error: str | None = None


class Installation:
    """`variables` are those of the form AIRFLOW__SECTION__KEY that Airflow is to see."""

    def __init__(self, home: Path, python: str, variables: Mapping[str, str]) -> None:
        self.home, self.python, self.variables = home, python, variables
        with ExitStack() as stack:
            self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="turnout-")))
            self._process = stack.enter_context(self._start())
            stack.callback(self._process.kill)
            about = self._receive().about
            assert about is not None
            self._cleanup = stack.pop_all()
        self._about = about
        self.version, self.database = about.version, about.name
        # The settings that are not at the defaults of this release.
        self.changed: dict[Name, str] = {(section, key): value for section, key, value in about.changed}

    def close(self) -> None:
        # At the end of its input, the script closes the database cleanly.
        with suppress(OSError, subprocess.TimeoutExpired):
            self._process.communicate(timeout=5)
        self._cleanup.close()

    @property
    def major(self) -> int:
        return 3 if self.has("dag_run", "logical_date") else 2

    @property
    def date_column(self) -> str:
        return "logical_date" if self.major == 3 else "execution_date"

    def setting(self, section: str, key: str) -> str:
        """Only those that reader_script.py resolves."""
        return self._about.resolved[f"{section}.{key}"]

    def has(self, table: str, column: str | None = None) -> bool:
        return table in self._about.columns and column in (None, *self._about.columns[table])

    def optional(self, table: str, column: str, alias: str = "") -> str:
        """SQL for a column that only some releases have."""
        return f'{alias or table}."{column}"' if self.has(table, column) else "NULL"

    def as_text(self, column: str) -> str:
        """SQL for a JSON column, which each driver would decode in its own way."""
        return f"CAST({column} AS {'CHAR' if self._about.kind == 'mysql' else 'TEXT'})"

    def rows(self, kind: type[T], query: str, **values: object) -> list[T]:
        return list(self.stream(kind, query, **values))

    def stream(self, kind: type[T], query: str, **values: object) -> Iterator[T]:
        """Read it to its end before the next query. A list is for `IN :name`.

        `kind` is a tuple, or an array-like Struct. A column whose name ends in `_at` comes as seconds since the epoch,
        and a binary one as text that `.encode("latin-1")` turns back.
        """
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            print(json.dumps([query, values]), file=self._process.stdin, flush=True)
        decode = msgspec.json.Decoder(list[kind], strict=False).decode  # type: ignore[valid-type]
        while rows := self._receive().rows:
            yield from decode(rows)

    def column(self, query: str, **values: object) -> list[Any]:
        return [value for (value,) in self.stream(tuple[Any], query, **values)]

    def require_known_schema(self) -> None:
        if not self.has("dag_run"):
            raise UserError(
                f"The database of the Airflow in {self.home}, {self.database}, has none of Airflow's tables. If "
                "Airflow gets its settings from environment variables, export the same ones here."
            )
        revisions = self.column("SELECT version_num FROM alembic_version") if self.has("alembic_version") else []
        if not _RELEASES.keys() & revisions:
            *_, newest = _RELEASES.values()
            raise UserError(
                f"The schema of {self.database} is at the revision {' and '.join(revisions) or 'none'}, which is not "
                f"that of any Airflow from 2.5 to {newest}. If it is older, or was upgraded only in part, upgrade "
                "Airflow first. If it is newer, upgrade Turnout."
            )

    def _start(self) -> "subprocess.Popen[str]":
        links = self._scratch / "home"
        links.mkdir()
        for entry in self.home.iterdir():
            (links / entry.name).symlink_to(entry)
        env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW__")}
        # Airflow would make the file if it were missing.
        if not os.path.exists(env.get("AIRFLOW_CONFIG", "")):
            env.pop("AIRFLOW_CONFIG", None)
        # As a library, Airflow sets up neither its logs nor its database.
        env |= {**self.variables, "AIRFLOW_HOME": str(links), "_AIRFLOW__AS_LIBRARY": "1", "PYTHONWARNINGS": "ignore"}
        script = Path(__file__).with_name("reader_script.py")
        command = [self.python, "-B", "-c", _RUN_SCRIPT, str(script), str(self.home)]
        with (self._scratch / "output").open("w") as output:
            try:
                pipe = subprocess.PIPE
                return subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=output, text=True)
            except OSError as error:
                raise UserError(f"{self.python} cannot be started: {error.strerror}. {_PYTHON_ADVICE}") from None

    def _receive(self) -> _Answer:
        assert self._process.stdout is not None
        # A .pth file may print before the script begins.
        line = next((each for each in self._process.stdout if each.startswith("{")), None)
        if line is None:
            said = (self._scratch / "output").read_text(errors="replace").strip().splitlines()[-5:]
            ending = f"{self.python} {process_ending(self._process.wait())} while it was reading Airflow."
            raise UserError("\n    ".join([ending, *said]))
        answer = msgspec.json.decode(line, type=_Answer)
        if answer.error and "No module named 'airflow'" in answer.error:
            raise UserError(f"Airflow is not installed for {self.python}. {_PYTHON_ADVICE}")
        if answer.error:
            kind = _LacksModule if re.search("ModuleNotFoundError|NoSuchModuleError", answer.error) else UserError
            raise kind(f"Of the Airflow in {self.home}, {answer.error}")
        return answer


@contextmanager
def opened(home: Path | None, python: str | None) -> Iterator[Installation]:
    """Both programs read the same environment variables. They are Airflow's, unless they name another database."""
    home, python = _find_home(home), _find_python(python)
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("AIRFLOW__") and not name.startswith(("AIRFLOW__TURNOUT__", "AIRFLOW__SOURCE_"))
    }
    with closing(_with_variables(home, python, variables) or Installation(home, python, {})) as airflow:
        airflow.require_known_schema()
        yield airflow


def _with_variables(home: Path, python: str, variables: Mapping[str, str]) -> Installation | None:
    """None if they name a database that is not Airflow's."""
    if not variables.keys() & address.VARIABLES:
        return Installation(home, python, variables)
    with suppress(_LacksModule):
        if (airflow := Installation(home, python, variables)).has("dag_run"):
            return airflow
        airflow.close()
    return None


def _find_home(given: Path | None) -> Path:
    known = settings.text("turnout", "airflow_home") or os.environ.get("AIRFLOW_HOME")
    home = settings.absolute(str(given or known or "~/airflow"))
    if not home.is_dir():
        raise UserError(f"There is no folder {home}. Give --airflow-home the folder that has Airflow's airflow.cfg.")
    return home


def _find_python(given: str | None) -> str:
    named = given or settings.text("turnout", "airflow_python") or settings.text("turnout", "python")
    if not named and (command := shutil.which("airflow")):
        named = str(Path(command).resolve().parent)
    if not named:
        raise UserError(f"There is no `airflow` command on the PATH. {_PYTHON_ADVICE}")
    python = interpreters.find(named)
    if interpreters.is_own(python) and not settings.flag("turnout", "beside_airflow"):
        raise UserError(f"{python} is Turnout's own interpreter. {_PYTHON_ADVICE}")
    return python
