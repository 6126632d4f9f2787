"""The connection between a worker and its isolated child."""

import contextlib
import pickle
import socket
import threading
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from pypilot._shipping.buffers import LARGE_BYTES

_WORD = 8
_BUFFER_BYTES = 2**21


class ChildReply(NamedTuple):
    """The child's answer to a request. Its body is the last result, or a failure to get ready."""

    request: int
    cpu_seconds: float
    """All that the child has used, after getting ready."""
    notes: Sequence[Any] = ()
    """The fields of a `Measured` after its result."""
    has_result: bool = False


class Pipe:
    """Any thread may send, and one receives."""

    def __init__(self, file: int) -> None:
        self._socket = socket.socket(fileno=file)
        self._socket.setblocking(True)
        with contextlib.suppress(OSError):  # Some systems refuse so much.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        self._sending = threading.RLock()
        self.close = self._socket.close

    def send(self, message: object, body: Any = None) -> None:
        # Pickling large bytes once more would take memory that their task is not charged for.
        is_apart = type(body) in (bytes, memoryview) and len(body) >= LARGE_BYTES
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(
            (message, None if is_apart else body), 5, buffer_callback=buffers.append
        )
        parts = [buffer.raw() for buffer in buffers]
        lengths = len(head), len(body) if is_apart else 0, len(parts), *map(len, parts)
        with self._sending:
            self._socket.sendall(array("Q", lengths).tobytes() + head)
            for part in [*parts, body] if is_apart else parts:
                self._socket.sendall(part)

    def receive(self) -> tuple[Any, Any]:
        head, apart, count = array("Q", self._read(3 * _WORD))
        lengths, data = array("Q", self._read(count * _WORD)), self._read(head)
        message, body = pickle.loads(data, buffers=list(map(self._read_writable, lengths)))
        return message, self._read(apart) if apart else body

    def _read_writable(self, size: int) -> bytearray:
        rest = memoryview(whole := bytearray(size))
        while rest:
            if not (count := self._socket.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[count:]
        return whole

    def _read(self, size: int) -> bytes:
        pieces = []
        while size:  # A signal can cut a read short.
            pieces.append(self._socket.recv(size, socket.MSG_WAITALL))
            if not pieces[-1]:
                raise EOFError
            size -= len(pieces[-1])
        return b"".join(pieces)
