"""A task that runs a Bash command."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

from turnout import interpreters
from turnout.sdk.definition import pinned_code
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.exceptions import AirflowException, AirflowSkipException
from turnout.sdk.runtime.context import Context, context_to_airflow_vars
from turnout.sdk.subprocesses import SubprocessHook, SubprocessResult

# Linux refuses a single argument of 128 KiB or more.
_LONGEST_ARGUMENT = 100_000


def run_bash(
    hook: SubprocessHook, command: str, env: Mapping[str, str] | None, encoding: str, cwd: str | None = None
) -> SubprocessResult:
    hook.log.info("Running command: %s", command)
    bash, env = shutil.which("bash") or "bash", None if env is None else interpreters.completed(env)
    began = time.time()
    try:
        if len(command.encode()) < _LONGEST_ARGUMENT:
            return hook.run_command([bash, "-c", command], env, encoding, cwd)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sh") as script:
            print(command, file=script, flush=True)
            return hook.run_command([bash, script.name], env, encoding, cwd)
    finally:
        pinned_code.note_shell_writes(command, began)


def exit_codes(codes: int | Container[int] | None) -> Container[int]:
    return codes if isinstance(codes, Container) else [] if codes is None else [codes]


class BashOperator(BaseOperator):
    """Returns the last line of output. `env` replaces the environment, unless `append_env` is set."""

    template_fields: Sequence[str] = ("bash_command", "env", "cwd")
    template_ext: Sequence[str] = (".sh", ".bash")
    template_fields_renderers: Mapping[str, str] = {"bash_command": "bash", "env": "json"}
    _needs_dates = False

    def __init__(
        self,
        *,
        bash_command: Any,
        env: Mapping[str, Any] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        skip_on_exit_code: int | Container[int] | None = 99,
        skip_exit_code: int | None = None,
        cwd: str | None = None,
        output_processor: Callable[[str], Any] = lambda output: output,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.append_env = append_env
        self.output_encoding = output_encoding
        self.skip_on_exit_code = exit_codes(skip_on_exit_code if skip_exit_code is None else skip_exit_code)
        self.cwd = cwd
        self.output_processor = output_processor
        self.subprocess_hook = SubprocessHook()

    def get_env(self, context: Context) -> dict[str, str]:
        inherited = os.environ if self.env is None or self.append_env else {}
        given = {name: str(value) for name, value in (self.env or {}).items()}
        return {**inherited, **given, **context_to_airflow_vars(context, in_env_var_format=True)}

    def execute(self, context: Context) -> Any:
        if self.cwd is not None and not os.path.isdir(self.cwd):
            raise AirflowException(f"The cwd {self.cwd} is not a folder that exists.")
        command, env = str(self.bash_command), self.get_env(context)
        self.subprocess_hook.needs_output = self.do_xcom_push
        exit_code, output = run_bash(self.subprocess_hook, command, env, self.output_encoding, self.cwd)
        if exit_code in self.skip_on_exit_code:
            raise AirflowSkipException(f"Bash command returned exit code {exit_code}. Skipping.")
        if exit_code:
            raise AirflowException(f"Bash command failed. The command returned a non-zero exit code {exit_code}.")
        return self.output_processor(output)

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()
