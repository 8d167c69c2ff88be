"""Running programs for one fetch: with one deadline, no prompt, and no secret in what they report."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from turnout.core.errors import UserError, process_ending
from turnout.secrets import masking

TIMEOUT_SETTING = "[turnout] git_timeout"

# A git hook that starts Turnout sets these, and they would lead our commands to its repository.
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_CONFIG = {
    # Nothing may outlive our lock on the repository.
    "gc.autoDetach": "false",
    "maintenance.autoDetach": "false",
    "core.hooksPath": os.devnull,
    # With these, git ends in time even if we are killed first.
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "300",
}
_MOST_LINES = 6


class Git:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._env = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
        self._env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS": "", "GCM_INTERACTIVE": "never"}
        self._secrets: set[str] = set()
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        for key, value in _CONFIG.items():
            self.configure(key, value)

    def __call__(self, folder: Path, *arguments: str | Path, stdin: str = "") -> str:
        return self.run(["git", "-C", str(folder), *map(str, arguments)], self._env, stdin)

    def configure(self, key: str, value: str) -> None:
        """Through the environment, which is in no file and no list of processes."""
        count = int(self._env.get("GIT_CONFIG_COUNT") or 0)
        self.export(f"GIT_CONFIG_KEY_{count}", key)
        self.export(f"GIT_CONFIG_VALUE_{count}", value)
        self.export("GIT_CONFIG_COUNT", str(count + 1))

    def export(self, name: str, value: str) -> None:
        self._env[name] = value

    def hide(self, secret: str) -> None:
        self._secrets |= masking.spellings([secret]) if secret else set()

    def masked(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    def seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise self._timeout()
        return left

    def run(self, argv: Sequence[str], env: Mapping[str, str], stdin: str = "") -> str:
        with self._lock:
            seconds, pipe = self.seconds_left(), subprocess.PIPE
            try:
                # In a session of its own it has no terminal to ask on, and its children can be killed with it.
                self._process = process = subprocess.Popen(
                    argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env, errors="replace", start_new_session=True
                )
            except OSError as error:
                raise UserError(f"{argv[0]} cannot be run: {error.strerror}. Is it installed?") from None
        with process:
            try:
                output, errors = process.communicate(stdin, seconds)
            except subprocess.TimeoutExpired:
                self.cancel()
                raise self._timeout() from None
        if process.returncode:
            lines = [line for line in map(str.strip, errors.splitlines()) if line and not line.startswith("hint:")]
            raise UserError(" ".join(lines[-_MOST_LINES:]) or f"{argv[0]} {process_ending(process.returncode)}.")
        return output.strip()

    def cancel(self) -> None:
        """Any thread may call it. What is running is killed, and nothing more starts."""
        with self._lock:
            self._deadline = 0
            if self._process and self._process.returncode is None:
                with contextlib.suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)

    def _timeout(self) -> UserError:
        return UserError(f"It had not finished after {self._seconds:g} s, which is {TIMEOUT_SETTING}.")
