"""Cuts, joins and copies bytes, for compiled modules that have no other way to `memcpy`.

`raw_bytes.pyx` is the compiled twin.
"""

import struct
import sys
from typing import Any

# A value on its way through a team: its giver, its receiver, its head, and its parts' lengths.
Item = tuple[int, int, bytes, list[int]]
# The giver, the receiver, the head's length, and the number of parts. Lengths and head follow.
_ITEM = struct.Struct("=iiII")


def cut(content: bytes, start: int, stop: int) -> bytes:
    """Neither place may be negative."""
    return content[start:stop]


def joined(first: bytes, second: bytes, third: bytes) -> bytes:
    return b"".join((first, second, third))


def packed_count(count: int) -> bytes:
    return count.to_bytes(8)


def count_in(packed: bytes) -> int:
    return int.from_bytes(packed)


def number_at(content: bytes, at: int, width: int) -> int:
    """Read 4 or 8 bytes in the host's order."""
    if not 0 <= at <= len(content) - width:
        raise ValueError("the message is damaged")
    return int.from_bytes(content[at : at + width], sys.byteorder)


def utf8_of(text: str) -> Any:
    """Return bytes, or a view of the text's own."""
    return text.encode("utf-8", "surrogatepass")


def joined_items(opening: bytes, items: list[Item]) -> bytes:
    pieces = [opening]
    for giver, receiver, head, lengths in items:
        counts = _ITEM.pack(giver, receiver, len(head), len(lengths))
        pieces += counts, struct.pack(f"={len(lengths)}q", *lengths), head
    return b"".join(pieces)


def items_in(content: bytes, at: int) -> list[Item]:
    items = []
    while at < len(content):
        giver, receiver, size, count = _ITEM.unpack_from(content, at)
        lengths = list(struct.unpack_from(f"={count}q", content, at + _ITEM.size))
        at += _ITEM.size + 8 * count + size
        items.append((giver, receiver, content[at - size : at], lengths))
    return items


def with_items(opening: bytes, array: Any, most: int) -> bytes | None:
    """Return the opening and then the items, if they are contiguous and at most so many bytes."""
    fits = array.flags.c_contiguous and array.nbytes <= most
    return opening + array.tobytes() if fits else None


def fill_items(array: Any, content: bytes, start: int) -> None:
    """Fill a contiguous array from the rest of the content."""
    copy_bytes(array.ravel(), content[start:])


def copy_bytes(target: Any, source: Any) -> None:
    """Both are contiguous, and have as many bytes."""
    _flat(target)[:] = _flat(source)


def _flat(buffer: Any) -> memoryview:
    # NumPy shows no buffer of some dtypes, and a memoryview casts none that is empty.
    return memoryview(buffer.reshape(-1).view("u1") if hasattr(buffer, "dtype") else buffer)
