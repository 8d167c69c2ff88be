"""A process's own end of its socket to the scheduler."""

import fcntl
import os
import signal
import threading
from collections.abc import Callable

from turnout.runner import signals
from turnout.runner.channel import Channel
from turnout.runner.protocol import DOWNWARD, Answer, Downward, Upward
from turnout.sdk.exceptions import AirflowException

# Their handlers raise, which halfway through an exchange would leave it half done.
_INTERRUPTIONS = (signal.SIGALRM, signal.SIGTERM)


class Uplink:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.channel: Channel[Downward] = Channel(descriptor, DOWNWARD)
        self.next_answer: Callable[[], Answer] = self._read_answer
        # A file to lock while asking, so that processes which a task forks take turns on the socket.
        self.turnstile: int | None = None
        self._lock = threading.Lock()

    def send(self, message: Upward) -> None:
        with self._lock:
            self.channel.send(message)

    def ask(self, message: Upward) -> object:
        mask = signals.mask(signal.SIG_BLOCK, _INTERRUPTIONS)
        try:
            with self._lock:
                self._turn(fcntl.LOCK_EX)
                self.channel.send(message)
                answer = self.next_answer()
                self._turn(fcntl.LOCK_UN)
        finally:
            signals.mask(signal.SIG_SETMASK, mask)
        if answer.error:
            raise AirflowException(answer.error)
        return answer.value

    def _turn(self, operation: int) -> None:
        if self.turnstile is not None:
            fcntl.lockf(self.turnstile, operation)

    def _read_answer(self) -> Answer:
        others = []
        while not isinstance(message := self.channel.receive(), Answer):
            others.append(message)
        self.channel.inbox.extendleft(reversed(others))
        return message
