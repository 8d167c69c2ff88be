"""A program that copies a task's output to its log, with the secrets masked.

It reads the output from standard input, and appends to standard output. Standard error is a socket, on which the task
sends each secret as a line of hex, and an empty line to ask for a reply once all output so far is in the log.

It runs in a process of its own, so that it still writes the last words of a task that crashes, and of children that
outlive the task. It imports nothing of Turnout's, so that it starts at once.
"""

import os
import select

_OUTPUT, _LOG, _TASK = 0, 1, 2
_CHUNK = _LONGEST_LINE = 2**20


class _Relay:
    def __init__(self) -> None:
        self.secrets: set[bytes] = set()
        # A secret may arrive in pieces, so a line is held until it ends.
        self.held = self.message = b""
        self.sources = [_OUTPUT, _TASK]

    def run(self) -> None:
        while _OUTPUT in self.sources:
            select.select(self.sources, [], [])
            # A secret is sent before anyone can write it, so the secrets are read after the output.
            self.held += self._read(_OUTPUT)
            if questions := self._listen():
                self.held += self._read(_OUTPUT)
                questions += self._listen()
            self._write(everything=bool(questions) or _OUTPUT not in self.sources)
            _send(_TASK, b"\n" * questions)

    def _read(self, source: int) -> bytes:
        if source not in self.sources or not select.select([source], [], [], 0)[0]:
            return b""
        try:
            data = os.read(source, _CHUNK)
        except OSError:
            data = b""
        if not data:
            self.sources.remove(source)
        return data

    def _listen(self) -> int:
        """Takes in the new secrets, and returns how many replies the task waits for."""
        while data := self._read(_TASK):
            self.message += data
        *lines, self.message = self.message.split(b"\n")
        self.secrets.update(bytes.fromhex(line.decode()) for line in lines if line)
        return lines.count(b"")

    def _write(self, *, everything: bool) -> None:
        end = len(self.held) if everything else max(map(self.held.rfind, b"\r\n")) + 1
        if len(self.held) - end > _LONGEST_LINE:
            end = len(self.held) - max(map(len, self.secrets), default=0)
        parts, at = list[bytes](), 0
        for start, stop in self._spans():
            if start >= max(at, end):
                break
            if start >= at:
                parts += self.held[at:start], b"***"
            at = max(at, stop)
        _send(_LOG, b"".join([*parts, self.held[at:end]]))
        self.held = self.held[max(at, end) :]

    def _spans(self) -> list[tuple[int, int]]:
        spans = []
        for secret in self.secrets:
            start = self.held.find(secret)
            while start >= 0:
                spans.append((start, start + len(secret)))
                start = self.held.find(secret, start + len(secret))
        return sorted(spans)


def _send(descriptor: int, data: bytes) -> None:
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    except OSError:
        # The disk is full, or the task has gone. Its children must still be able to write.
        return


if __name__ == "__main__":
    # It may outlive the task, and must not keep open a pipe whose end someone waits for.
    for inherited in map(int, os.listdir("/dev/fd")):
        if inherited > _TASK:
            os.closerange(inherited, inherited + 1)
    _Relay().run()
