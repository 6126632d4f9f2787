"""The connection between a worker and its isolated child."""

import pickle
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from pypilot._shipping.buffers import LARGE_BYTES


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
        self._connection = Connection(file)
        self._sending = threading.RLock()
        self.close = self._connection.close

    def send(self, message: object, body: object = None) -> None:
        # Pickling a large body once more would take memory that its task is not charged for.
        is_apart = type(body) is bytes and len(body) >= LARGE_BYTES
        head = pickle.dumps((message, is_apart, None if is_apart else body), 5)
        with self._sending:
            self._connection.send_bytes(head)
            if is_apart:
                assert isinstance(body, bytes)
                self._connection.send_bytes(body)

    def receive(self) -> tuple[Any, Any]:
        message, is_apart, body = pickle.loads(self._connection.recv_bytes())
        return message, self._connection.recv_bytes() if is_apart else body
