"""Cuts, joins and copies bytes, for compiled modules that have no other way to `memcpy`.

`raw_bytes.pyx` is the compiled twin.
"""

import sys
from typing import Any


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


def with_items(opening: bytes, array: Any, most: int) -> bytes | None:
    """Return the opening and then the items, if they are contiguous and at most so many bytes."""
    fits = array.flags.c_contiguous and array.nbytes <= most
    return opening + array.tobytes() if fits else None


def fill_items(array: Any, content: bytes, start: int) -> None:
    """Fill a contiguous array from the rest of the content."""
    copy_bytes(array.ravel().view("u1"), content[start:])


def copy_bytes(target: Any, source: Any) -> None:
    """Both are flat, and of one length."""
    memoryview(target)[:] = source
