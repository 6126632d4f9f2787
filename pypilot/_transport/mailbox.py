"""The part of a transport that every message passes through.

An envelope is a label and its content. Those from one rank to another arrive in order.
"""

from collections.abc import Sequence
from typing import Any

LONGEST_CONTENT = 64 * 1024
# Open MPI refuses 2 GiB at once, and finished pieces show that a transfer is alive.
PIECE_BYTES = 64 * 1024 * 1024


def pieces_of(buffers: Sequence[Any]) -> Sequence[Any]:
    if len(buffers) == 1 and len(buffers[0]) <= PIECE_BYTES:
        return buffers
    views = [memoryview(buffer) for buffer in buffers]
    return [
        view[at : at + PIECE_BYTES] for view in views for at in range(0, len(view), PIECE_BYTES)
    ]


class Mailbox:
    """Only one thread uses it at a time. This base is the mailbox of a rank that is alone."""

    def __init__(self) -> None:
        # The envelope that has arrived. Its user sets `content` to None once it is stored away,
        # so that an exception between the poll and that moment loses nothing.
        self.label = 0
        self.content: bytes | None = None
        self.is_open = True

    def send(self, rank: int, label: int, content: bytes) -> None:
        """Send an envelope, without waiting for the other rank. A label has up to 63 bits."""
        raise NotImplementedError

    def poll(self, patient: bool) -> bool:
        """Return whether an envelope is here. A patient poll may look for some microseconds."""
        return self.content is not None
