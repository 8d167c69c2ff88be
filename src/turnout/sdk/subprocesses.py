"""Running a command with its output going to the task's log."""

import contextlib
import io
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turnout.sdk.runtime import xcom_limits
from turnout.sdk.utils.logging_mixin import LoggingMixin

# A longer line is logged in pieces, so that output without newlines cannot fill the memory.
_LONGEST_LINE = 2**20


class SubprocessResult(NamedTuple):
    exit_code: int
    output: str


class SubprocessHook(LoggingMixin):
    """Runs a command in the task's process group, so that whatever stops the task also stops the command."""

    sub_process: "subprocess.Popen[bytes] | None" = None
    # If so, a last line that is too long to return is an error.
    needs_output = True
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
            last_line = self._log_lines(output)
            exit_code = self.sub_process.wait()
        self.log.info("Command exited with return code %s", exit_code)
        if last_line is None and self.needs_output and not exit_code:
            raise ValueError(
                f"The command's last line is its result, and has more than the {xcom_limits.max_bytes():,} bytes of "
                "[turnout] max_xcom_bytes. Send it to a file, or set do_xcom_push=False."
            )
        return SubprocessResult(exit_code, last_line or "")

    def _log_lines(self, output: io.TextIOWrapper) -> str | None:
        """Returns the last line, or None if it is too long to keep."""
        pieces, size, limit, is_whole = list[str](), 0, xcom_limits.max_bytes(), True
        while piece := output.readline(_LONGEST_LINE):
            self.log.info("%s", piece.rstrip())
            if is_whole:
                pieces, size = [], 0
            is_whole, size = piece.endswith("\n"), size + len(piece)
            if size <= limit:
                pieces.append(piece)
        return "".join(pieces).rstrip() if size <= limit else None

    def send_sigterm(self) -> None:
        if self.sub_process:
            self.sub_process.terminate()
