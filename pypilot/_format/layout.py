"""How the values of a message lie in its bytes.

Each value is one or more parts of raw bytes. A message's content holds, in this order:

    key      the format's canonical form and a zero byte; equal keys mean equal formats
    size     the bytes of data in all parts (8 bytes)
    lengths  their number (4 bytes), and the length of each part (8 bytes)
    parts    those that are enclosed
    note     the writer's own spelling and its meaning in words, for errors; its length (2 bytes)

Up to SMALL_LIMIT bytes of data, all parts are enclosed. Above it, the longer ones are separate:
they travel straight from the writer's memory. Numbers are in the host's byte order.
"""

import functools
import itertools
import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pypilot._format.grammar import too_long
from pypilot._format.raw_bytes import cut, number_at

# Bytes, or a flat array of bytes. An array that arrived as a separate part belongs to the reader.
Part = Any
# The content, the separate parts, and the size.
Message = tuple[bytes, Sequence[Part], int]

SMALL_LIMIT = 4096
LONGEST_ENCLOSED_PART = 512
LONGEST_CONTENT = 64 * 1024
COUNTS = struct.Struct("=QI")
_COUNTS_SIZE = COUNTS.size
_NOTE_LENGTH = struct.Struct("=H")
_empty: Any = None


class Note(NamedTuple):
    text: str
    description: str

    def pack(self) -> bytes:
        packed = "\0".join(self).encode(errors="replace")
        return packed + _NOTE_LENGTH.pack(len(packed))


def note_of(content: bytes) -> Note:
    end = len(content) - _NOTE_LENGTH.size
    [length] = _NOTE_LENGTH.unpack_from(content, end)
    return Note(*content[end - length : end].decode().split("\0", 1))


@functools.lru_cache(maxsize=256)
def _table(count: int) -> struct.Struct:
    return struct.Struct(f"{COUNTS.format}{count}Q")


def join(key: bytes, parts: Sequence[Part], size: int, note: bytes) -> Message:
    table = _table(len(parts)).pack(size, len(parts), *map(len, parts))
    separate: Sequence[Part] = ()
    if size > SMALL_LIMIT:
        separate = [part for part in parts if len(part) > LONGEST_ENCLOSED_PART]
        parts = [part for part in parts if len(part) <= LONGEST_ENCLOSED_PART]
    content = b"".join((key, table, *parts, note))
    if len(content) > LONGEST_CONTENT:
        raise too_long(note_of(content).text, "too many terms for one message")
    return content, separate, size


def detached(message: Message) -> Message:
    """Return the message with copies of the parts that are the program's own memory."""
    content, separate, size = message
    # An array's copy is quicker than its bytes, and `bytes` does not copy bytes.
    return content, [p.copy() if hasattr(p, "dtype") else bytes(p) for p in separate], size


def split(content: bytes, separate: Iterable[Part]) -> list[Part]:
    """Return all the parts of a message, in order."""
    at = content.index(0) + 1
    size, lengths = number_at(content, at, 8), _lengths_at(content, at)
    at += _COUNTS_SIZE + 8 * len(lengths)
    apart = iter(separate)
    parts = []
    for length in lengths:
        if length <= LONGEST_ENCLOSED_PART or size <= SMALL_LIMIT:
            parts.append(cut(content, at, at + length))
            at += length
        else:
            parts.append(next(apart))
    return parts


def enclosed_parts(content: bytes) -> Iterator[Part]:
    """Yield the parts of a message that is still to be taken, with None for each separate one."""
    return iter(split(content, itertools.repeat(None)))


def first_part_end(content: bytes) -> int:
    """Return where the first part ends, if it is enclosed."""
    at = content.index(0) + 1
    table = _table(COUNTS.unpack_from(content, at)[1])
    return int(at + table.size + table.unpack_from(content, at)[2])


def buffers_for(content: bytes) -> list[Part]:
    """Return an empty buffer for each separate part."""
    at = content.index(0) + 1
    lengths = _lengths_at(content, at) if number_at(content, at, 8) > SMALL_LIMIT else []
    return [new_buffer(length) for length in lengths if length > LONGEST_ENCLOSED_PART]


def _lengths_at(content: bytes, at: int) -> list[int]:
    count = number_at(content, at + 8, 4)
    return [number_at(content, at + _COUNTS_SIZE + 8 * part, 8) for part in range(count)]


def new_buffer(length: int) -> Part:
    global _empty
    # An empty array is quicker than zeroed bytes, but not by the time that NumPy takes to load.
    _empty = _empty or getattr(sys.modules.get("numpy"), "empty", None)
    return _empty(length, "u1") if _empty else bytearray(length)
