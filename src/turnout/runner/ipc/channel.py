"""Messages over a socket: each is four bytes of length and a MessagePack map, and may bring a file descriptor."""

import os
import socket
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

Incoming = TypeVar("Incoming")

_HEADER = 4
_CHUNK = 2**16
_STARTS_OF_MAPS = bytes([*range(0x80, 0x90), 0xDE])
_ENCODER = msgspec.msgpack.Encoder()


class Closed(ConnectionError):
    """The other end has closed the socket."""


class Channel(Generic[Incoming]):
    """One end of a socket. It owns the descriptor, and blocks only if the descriptor is a blocking one."""

    def __init__(self, descriptor: int, decode: Callable[[bytearray], Incoming]) -> None:
        self.descriptor = descriptor
        self.inbox: deque[Incoming] = deque()
        self._decode = decode
        self._socket: socket.socket | None = None
        self._received = bytearray()
        self._outbox: deque[tuple[memoryview, int | None]] = deque()

    def queue(self, message: object, handing_over: int | None = None) -> None:
        body = _ENCODER.encode(message)
        self._outbox.append((memoryview(len(body).to_bytes(_HEADER, "big") + body), handing_over))

    def flush(self) -> bool:
        """Writes the queued messages, and returns whether all of them were written."""
        while self._outbox:
            data, attached = self._outbox[0]
            try:
                sent = os.write(self.descriptor, data) if attached is None else self._write_with(data, attached)
            except BlockingIOError:
                return False
            except ConnectionError as error:
                raise Closed from error
            self._outbox.popleft()
            if sent < len(data):
                self._outbox.appendleft((data[sent:], None))
        return True

    def send(self, message: object) -> None:
        self.queue(message)
        self.flush()

    def read(self, handed_over: deque[int] | None = None, most: int = _CHUNK) -> bool:
        """Reads once, and puts each complete message in the inbox. Returns False if there was nothing to read."""
        try:
            data = os.read(self.descriptor, most) if handed_over is None else self._read_with(handed_over)
        except BlockingIOError:
            return False
        except ConnectionError as error:
            raise Closed from error
        if not data:
            raise Closed
        self._received += data
        while len(self._received) > _HEADER:
            if self._received[_HEADER] not in _STARTS_OF_MAPS:
                # Some other code has written here. Waiting for the rest of that could take gigabytes.
                raise Closed
            if len(self._received) < (end := _HEADER + int.from_bytes(self._received[:_HEADER], "big")):
                break
            self.inbox.append(self._decode(self._received[_HEADER:end]))
            del self._received[:end]
        return True

    def receive(self) -> Incoming:
        while not self.inbox:
            self.read()
        return self.inbox.popleft()

    def close(self) -> None:
        if self._socket:
            self._socket.detach()
        os.close(self.descriptor)
        for _, attached in self._outbox:
            if attached is not None:
                os.close(attached)

    def _write_with(self, data: memoryview, attached: int) -> int:
        sent = socket.send_fds(self._as_socket(), [data], [attached])
        os.close(attached)
        return sent

    def _read_with(self, handed_over: deque[int]) -> bytes:
        data, descriptors, _, _ = socket.recv_fds(self._as_socket(), _CHUNK, 4)
        handed_over += descriptors
        return data

    def _as_socket(self) -> socket.socket:
        """Makes the socket object on first use. A task's process passes no descriptors, so it never pays for one."""
        if not self._socket:
            # If user code has set a default timeout, making the object would switch the descriptor to non-blocking.
            blocks = os.get_blocking(self.descriptor)
            self._socket = socket.socket(fileno=self.descriptor)
            self._socket.setblocking(blocks)
        return self._socket
