"""Running a command with its output going to the task's log."""

import contextlib
import io
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turnout.sdk.utils.logging_mixin import LoggingMixin

# A longer line is logged in pieces, so that output without newlines cannot fill the memory.
_LONGEST_LINE = 2**20


class SubprocessResult(NamedTuple):
    exit_code: int
    output: str


class SubprocessHook(LoggingMixin):
    """Runs a command in the task's process group, so that whatever stops the task also stops the command."""

    sub_process: "subprocess.Popen[bytes] | None" = None
    _logger_family = "hooks"

    def __init__(self, logger_name: str | None = None) -> None:
        self._logger_name = logger_name

    def run_command(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        output_encoding: str = "utf-8",
        cwd: str | None = None,
    ) -> SubprocessResult:
        """Runs in an empty temporary folder unless given one. `output` is the last line that the command wrote."""
        with contextlib.ExitStack() as stack:
            cwd = cwd or stack.enter_context(tempfile.TemporaryDirectory(prefix="turnout-", ignore_cleanup_errors=True))
            self.sub_process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=cwd, env=env
            )
            assert self.sub_process.stdout is not None
            output = stack.enter_context(
                io.TextIOWrapper(self.sub_process.stdout, output_encoding, errors="backslashreplace", newline="\n")
            )
            last_line = ""
            while line := output.readline(_LONGEST_LINE):
                last_line = line.rstrip()
                self.log.info("%s", last_line)
            exit_code = self.sub_process.wait()
        self.log.info("Command exited with return code %s", exit_code)
        return SubprocessResult(exit_code, last_line)

    def send_sigterm(self) -> None:
        if self.sub_process:
            self.sub_process.terminate()
