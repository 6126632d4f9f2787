"""Keeps large bulk data in the scheduler until its receiver has room for it, as MPI would."""

import itertools
from collections import deque
from typing import Any

from pypilot._transport.wire import PIECE_BYTES


class HeldData:
    def __init__(self) -> None:
        self._tickets = itertools.count(1)
        # For each ticket, its parts, and the part and offset of each piece that is still to go.
        self._held: dict[int, tuple[list[bytes], deque[tuple[int, int]]]] = {}

    def to_deliver(self, data: bytes | list[bytes]) -> Any:
        """Return an envelope or small parts as they are, and a ticket for large parts."""
        if not isinstance(data, list) or sum(map(len, data)) <= PIECE_BYTES:
            return data
        pieces = deque(
            (number, start)
            for number, part in enumerate(data)
            for start in range(0, len(part), PIECE_BYTES)
        )
        self._held[ticket := next(self._tickets)] = data, pieces
        return ticket

    def next_piece(self, ticket: int) -> tuple[int, int, bytes, bool]:
        """Return the part's number, the offset in it, the bytes, and whether they are the last."""
        parts, pieces = self._held[ticket]
        number, start = pieces.popleft()
        if not pieces:
            del self._held[ticket]
        return number, start, parts[number][start : start + PIECE_BYTES], not pieces
