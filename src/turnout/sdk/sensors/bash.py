"""A sensor that runs a Bash command."""

from collections.abc import Mapping, Sequence
from typing import Any

from turnout.sdk.exceptions import AirflowFailException
from turnout.sdk.operators.bash import run_bash
from turnout.sdk.runtime.context import Context
from turnout.sdk.sensors.base import BaseSensorOperator
from turnout.sdk.subprocesses import SubprocessHook


class BashSensor(BaseSensorOperator):
    """Waits for the command to exit with 0. Given a `retry_exit_code`, any other code fails the task for good."""

    template_fields: Sequence[str] = ("bash_command", "env")
    _needs_dates = False

    def __init__(
        self,
        *,
        bash_command: str,
        env: Mapping[str, Any] | None = None,
        output_encoding: str = "utf-8",
        retry_exit_code: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.output_encoding = output_encoding
        self.retry_exit_code = retry_exit_code
        self.subprocess_hook = SubprocessHook()

    def poke(self, context: Context) -> bool:
        env = None if self.env is None else {name: str(value) for name, value in self.env.items()}
        exit_code = run_bash(self.subprocess_hook, str(self.bash_command), env, self.output_encoding).exit_code
        if exit_code and self.retry_exit_code not in (None, exit_code):
            raise AirflowFailException(
                f"The command exited with {exit_code}, and only its retry_exit_code, {self.retry_exit_code}, "
                "means to try again."
            )
        return exit_code == 0

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()
