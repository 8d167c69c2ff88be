"""Messages over a socket: each is four bytes of length and then MessagePack, and may bring a file descriptor."""

import os
import socket
from collections import deque
from typing import Generic, TypeVar

import msgspec

Incoming = TypeVar("Incoming")

_HEADER = 4
_ENCODER = msgspec.msgpack.Encoder()


class Closed(ConnectionError):
    """The other end has gone."""


class Channel(Generic[Incoming]):
    """Blocks if its socket does."""

    def __init__(self, connection: socket.socket, decoder: msgspec.msgpack.Decoder[Incoming]) -> None:
        self.socket = connection
        self.inbox: deque[Incoming] = deque()
        self.descriptors: deque[int] = deque()
        self._decoder = decoder
        self._received = bytearray()
        self._outbox: deque[tuple[memoryview, socket.socket | None]] = deque()

    def queue(self, message: object, handing_over: socket.socket | None = None) -> None:
        body = _ENCODER.encode(message)
        self._outbox.append((memoryview(len(body).to_bytes(_HEADER) + body), handing_over))

    def flush(self) -> bool:
        """Whether everything has gone out."""
        while self._outbox:
            data, attached = self._outbox[0]
            try:
                sent = socket.send_fds(self.socket, [data], [attached.fileno()]) if attached else self.socket.send(data)
            except BlockingIOError:
                return False
            except ConnectionError as error:
                raise Closed from error
            if attached:
                attached.close()
            self._outbox.popleft()
            if sent < len(data):
                self._outbox.appendleft((data[sent:], None))
        return True

    def send(self, message: object) -> None:
        self.queue(message)
        self.flush()

    def read(self) -> bool:
        """Reads once, putting whole messages in the inbox. False if there was nothing to read yet."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self.socket, 2**16, 4)
        except BlockingIOError:
            return False
        except ConnectionError as error:
            raise Closed from error
        if not data:
            raise Closed
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            self.descriptors.append(descriptor)
        self._received += data
        while len(self._received) >= (end := _HEADER + int.from_bytes(self._received[:_HEADER])):
            self.inbox.append(self._decoder.decode(self._received[_HEADER:end]))
            del self._received[:end]
        return True

    def receive(self) -> Incoming:
        while not self.inbox:
            self.read()
        return self.inbox.popleft()

    def close(self) -> None:
        self.socket.close()
        while self.descriptors:
            os.close(self.descriptors.pop())
        while self._outbox:
            if attached := self._outbox.pop()[1]:
                attached.close()
