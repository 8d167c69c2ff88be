"""Tasks that call a function in another Python interpreter."""

import contextlib
import inspect
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from turnout import interpreters
from turnout.sdk.definition import pinned_code
from turnout.sdk.exceptions import AirflowException, AirflowSkipException
from turnout.sdk.interpreters import payload
from turnout.sdk.operators.bash import exit_codes
from turnout.sdk.operators.python import BranchPythonOperator, PythonOperator
from turnout.sdk.runtime import callables, serialization
from turnout.sdk.runtime.context import Context
from turnout.sdk.subprocesses import SubprocessHook

_CHILD_SCRIPT = Path(payload.__file__).with_name("child_script.py")

_LINEAGE = ("inlets", "outlets")
# Only these keys of the context hold plain data. The others are objects that work only in the task's process.
_SENT_CONTEXT = frozenset(
    {
        *("dag_run", "expanded_ti_count", "params", "run_id", "task_instance_key_str", "task_reschedule_count"),
        *("templates_dict", "test_mode", "ds", "ds_nodash", "ts", "ts_nodash", "ts_nodash_with_tz"),
        *(f"{day}_ds{form}" for day in ("next", "prev", "tomorrow", "yesterday") for form in ("", "_nodash")),
        *("logical_date", "data_interval_start", "data_interval_end"),
        *("execution_date", "next_execution_date", "prev_execution_date", "prev_execution_date_success"),
        *("prev_data_interval_start_success", "prev_data_interval_end_success"),
        *("prev_start_date_success", "prev_end_date_success"),
        *_LINEAGE,
    }
)


class OtherPythonError(AirflowException, subprocess.CalledProcessError):
    """It has both bases, since Airflow raises one or the other, depending on how the function ended."""

    def __init__(self, message: str, returncode: int, cmd: Sequence[str]) -> None:
        subprocess.CalledProcessError.__init__(self, returncode, cmd)
        self._message = message

    def __str__(self) -> str:
        return self._message


class OtherPythonOperator(PythonOperator):
    """Calls a function in another interpreter. Only its source is sent, so it must import all that it uses."""

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        string_args: Iterable[object] | None = None,
        serializer: str | None = None,
        use_dill: bool = False,
        expect_airflow: bool = True,
        skip_on_exit_code: int | Container[int] | None = None,
        env_vars: Mapping[str, Any] | None = None,
        inherit_env: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(python_callable=python_callable, **kwargs)
        if not inspect.isfunction(python_callable) or python_callable.__name__ == "<lambda>":
            raise ValueError(f"{self.operator_name} sends its function's source, so define that with `def`.")
        if inspect.isgeneratorfunction(python_callable):
            raise ValueError(f"The function of {self.operator_name} cannot yield. Return a list.")
        self.serializer = serializer or ("dill" if use_dill else "pickle")
        if self.serializer not in payload.SERIALIZERS:
            raise ValueError(f"There is no serializer {serializer!r}. Use one of: {', '.join(payload.SERIALIZERS)}.")
        self.string_args = list(string_args or ())
        self.expect_airflow = expect_airflow
        self.skip_on_exit_code = exit_codes(skip_on_exit_code)
        self.env_vars = env_vars
        self.inherit_env = inherit_env
        self.subprocess_hook = SubprocessHook()

    def _interpreter(self, serializer: str) -> contextlib.AbstractContextManager[Path]:
        """Gives the path of the interpreter, which needs the given serializer to read the arguments."""
        raise NotImplementedError

    def determine_kwargs(self, context: Context) -> Mapping[str, Any]:
        wanted = super().determine_kwargs(context)
        withheld = wanted.keys() - _SENT_CONTEXT - self.op_kwargs.keys()
        for each in callables.signature(self.python_callable).parameters.values():
            if each.name in withheld and each.default is each.empty:
                raise TypeError(
                    f"{each.name!r} cannot be sent to another Python. Pass the values that the function needs from it "
                    """as templated arguments, such as try_number="{{ ti.try_number }}"."""
                )
        sent = {name: value for name, value in wanted.items() if name not in withheld}
        for name in _LINEAGE:
            if name in sent and name not in self.op_kwargs:
                sent[name] = [payload.plain_entity(each) for each in sent[name]]
        return sent

    def execute_callable(self) -> Any:
        # The arguments are packed first, so that a mistake in them shows before an environment is built.
        arguments = payload.pack_arguments(self.op_args, self.op_kwargs, self.serializer)
        request = self._request(arguments.serializer)
        with self._interpreter(arguments.serializer) as python, tempfile.TemporaryDirectory(prefix="turnout-") as name:
            folder = Path(name)
            (folder / "request.json").write_text(json.dumps(request), "utf-8")
            (folder / "arguments").write_bytes(arguments.data)
            # The script is copied, since its folder comes first on sys.path and our modules must not hide the user's.
            script = shutil.copy(_CHILD_SCRIPT, folder / "turnout-task.py")
            self.log.info("Calling %s in %s", self.python_callable.__name__, python)
            command = [str(python), "-u", str(script), name]
            exit_code = self.subprocess_hook.run_command(command, self._environment(python), cwd=os.getcwd()).exit_code
            return self._result(command, exit_code, folder / "outcome.json")

    def _request(self, serializer: str) -> dict[str, Any]:
        own_folder = [str(self.dag.folder)] if self.has_dag() else []
        root = pinned_code.root_of(self.dag.fileloc if self.has_dag() else "")
        code = self.python_callable.__code__
        is_in_dag_file = self.has_dag() and code.co_filename == self.dag.fileloc
        return {
            "name": code.co_name,
            "file": code.co_filename,
            "dag_module": self.python_callable.__module__ if is_in_dag_file else None,
            "source": payload.function_source(self.python_callable),
            "string_args": [str(each) for each in self.string_args],
            "serializer": serializer,
            "import_from": [*own_folder, str(root)],
        }

    def _environment(self, python: Path) -> Mapping[str, str]:
        given = {name: str(value) for name, value in (self.env_vars or {}).items()}
        env = {**os.environ, **given} if self.inherit_env else given
        return interpreters.completed(env) if interpreters.is_own(str(python)) else env

    def _result(self, command: Sequence[str], exit_code: int, outcome_file: Path) -> Any:
        name = self.python_callable.__name__
        if exit_code in self.skip_on_exit_code:
            raise AirflowSkipException(f"{name} exited with code {exit_code}, which is in skip_on_exit_code.")
        # The file is missing after sys.exit() or a crash.
        outcome = serialization.decode(outcome_file.read_text("utf-8")) if outcome_file.exists() else {}
        if "error" in outcome:
            raise OtherPythonError(f"{name} failed in the other Python. {outcome['error']}", exit_code, command)
        if exit_code:
            ending = f"exited with code {exit_code}" if exit_code > 0 else f"was killed by signal {-exit_code}"
            message = f"The Python that was to run {name} {ending}. The task's log has its output."
            raise OtherPythonError(message, exit_code, command)
        return outcome.get("result")

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()


class ExternalPythonOperator(OtherPythonOperator):
    """`python` is an interpreter that is already installed, usually in a virtual environment."""

    template_fields: Sequence[str] = ("python", *PythonOperator.template_fields)

    def __init__(self, *, python: str, expect_pendulum: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not python:
            raise ValueError("python must be the path of an interpreter, such as /opt/venv/bin/python.")
        self.python = python
        self.expect_pendulum = expect_pendulum

    def _interpreter(self, serializer: str) -> contextlib.AbstractContextManager[Path]:
        if not (found := shutil.which(self.python)):
            raise ValueError(
                f"python is {str(self.python)!r}, which is not a program that can be run. "
                "Give the path of an interpreter, such as /opt/venv/bin/python."
            )
        # The link is not resolved, since a virtual environment's interpreter finds its packages by the link's path.
        return contextlib.nullcontext(Path(found).absolute())


class BranchExternalPythonOperator(ExternalPythonOperator, BranchPythonOperator):
    """The function returns the ids to follow."""
