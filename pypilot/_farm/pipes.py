"""The connection between a worker and its isolated child."""

import contextlib
import pickle
import socket
import struct
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from pypilot._shipping.buffers import LARGE_BYTES

_LENGTHS = struct.Struct("=QQ")
_BUFFER_BYTES = 2**21


class Answer(NamedTuple):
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
        # Pickling a large body once more would take memory that its task is not charged for.
        is_apart = type(body) in (bytes, memoryview) and len(body) >= LARGE_BYTES
        head = pickle.dumps((message, None if is_apart else body), 5)
        with self._sending:
            self._socket.sendall(_LENGTHS.pack(len(head), len(body) if is_apart else 0) + head)
            if is_apart:
                self._socket.sendall(body)

    def receive(self) -> tuple[Any, Any]:
        head, apart = _LENGTHS.unpack(self._read(_LENGTHS.size))
        message, body = pickle.loads(self._read(head))
        return message, self._read(apart) if apart else body

    def _read(self, size: int) -> bytes:
        pieces = []
        while size:  # A signal can cut a read short.
            pieces.append(self._socket.recv(size, socket.MSG_WAITALL))
            if not pieces[-1]:
                raise EOFError
            size -= len(pieces[-1])
        return b"".join(pieces)
