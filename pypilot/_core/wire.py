"""The envelopes that ranks send to one another's inbox.

An envelope is a header and what its kind adds. For a message that is the format's signature,
the size of each part, and the parts that are enclosed. A SMALL message encloses all of them.
In the other kinds, the larger parts travel on their own, straight from the writer's memory.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pypilot._core.errors import FormatError

if TYPE_CHECKING:
    from pypilot._core.fields import Part

SMALL, LARGE, MEETING, CLOSE, CREDIT, GO, FINISHED, NOTICE_PART, NOTICE_END = range(9)

# The most data in a write that does not wait, how many of those may be unread on a channel,
# and the least data for which a broadcast or reduce is a meeting.
SMALL_LIMIT = 4096
WINDOW = 64
MEETING_SIZE = 64 * 1024

ENVELOPE_LIMIT = 64 * 1024
_LARGEST_ENCLOSED_PART = 512

# Kind, channel (or sender, where there is no channel), the envelope's length, and a count.
HEADER = struct.Struct("<BIIQ")
_ADDRESS_SIZE, _FORMAT_AT = struct.calcsize("<BI"), struct.calcsize("<BII")
# In a message, the count is replaced by the signature's length and the number of parts.
_MESSAGE_HEADER = struct.Struct("<BIIII")


def signal(kind: int, number: int, count: int = 0, content: bytes = b"") -> bytes:
    return HEADER.pack(kind, number, HEADER.size + len(content), count) + content


def seal(
    kind: int, channel: int, signature: bytes, parts: Sequence[Part]
) -> tuple[bytes, list[Part]]:
    """Return a message's envelope, and the parts that must travel on their own."""
    sizes = [len(part) for part in parts]
    enclosed = parts
    separate = []
    if kind != SMALL:
        enclosed = [part for part in parts if len(part) <= _LARGEST_ENCLOSED_PART]
        separate = [part for part in parts if len(part) > _LARGEST_ENCLOSED_PART]
    content = b"".join([signature, struct.pack(f"<{len(sizes)}Q", *sizes), *enclosed])  # type: ignore[list-item]
    length = HEADER.size + len(content)
    if length > ENVELOPE_LIMIT:
        raise FormatError("the format has too many terms. Send an array or %o in their place.")
    return _MESSAGE_HEADER.pack(
        kind, channel, length, len(signature), len(sizes)
    ) + content, separate


def signature_of(envelope: bytes) -> bytes:
    return envelope[HEADER.size : HEADER.size + _MESSAGE_HEADER.unpack_from(envelope)[3]]


def content_size(envelope: bytes) -> int:
    _, _, _, signature_length, count = _MESSAGE_HEADER.unpack_from(envelope)
    return sum(struct.unpack_from(f"<{count}Q", envelope, HEADER.size + signature_length))


def unseal(envelope: bytes) -> tuple[list[Part], list[Part]]:
    """Return a message's parts, and those among them that are still to be filled."""
    kind, _, _, signature_length, count = _MESSAGE_HEADER.unpack_from(envelope)
    position = HEADER.size + signature_length + 8 * count
    view = memoryview(envelope)
    parts: list[Part] = []
    unfilled = []
    for size in struct.unpack_from(f"<{count}Q", envelope, position - 8 * count):
        if kind == SMALL or size <= _LARGEST_ENCLOSED_PART:
            parts.append(view[position : position + size])
            position += size
        else:
            unfilled.append(_room(size))
            parts.append(unfilled[-1])
    return parts, unfilled


class Outline:
    """What the SMALL envelopes of one channel and format share: all but length, sizes and parts."""

    def __init__(self, model: bytes) -> None:
        _, _, _, signature_length, count = _MESSAGE_HEADER.unpack_from(model)
        sizes_at = HEADER.size + signature_length
        self.address = model[:_ADDRESS_SIZE]
        self._format = model[_FORMAT_AT:sizes_at]
        head = struct.Struct(f"<{_ADDRESS_SIZE}sI{len(self._format)}s{count}Q")
        self._pack_head, self._parts_at = head.pack, head.size
        self._read_sizes = struct.Struct(f"<{sizes_at}x{count}Q").unpack_from

    def seal(self, parts: Sequence[Part]) -> bytes | None:
        """Return None if the envelope would be too long."""
        content = b"".join(parts)  # type: ignore[arg-type]
        length = self._parts_at + len(content)
        if length > ENVELOPE_LIMIT:
            return None
        return self._pack_head(self.address, length, self._format, *map(len, parts)) + content

    def parts_of(self, envelope: bytes | bytearray) -> list[bytes | bytearray] | None:
        """Copy the parts out of an envelope with this address, unless its format differs."""
        if not envelope.startswith(self._format, _FORMAT_AT):
            return None
        parts = []
        start = self._parts_at
        for size in self._read_sizes(envelope):
            parts.append(envelope[start : (start := start + size)])
        return parts


def _room(size: int) -> Part:
    # An empty array is quicker than zeroed bytes, but not by the time that NumPy takes to load.
    if "numpy" not in sys.modules:
        return memoryview(bytearray(size))
    import numpy as np

    return np.empty(size, np.uint8)
