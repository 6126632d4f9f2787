"""Writes the halves of a call's record, stamped with the time. `stamps.pyx` is its twin."""

import functools
import mmap
import struct
from time import perf_counter_ns as clock
from typing import Any

from pypilot._trace.format import BEGIN, END, END_AT, PREVIEW_SIZE

Window = mmap.mmap | bytearray


def stamp_begin(window: Window, offset: int, preview: bytes, site: int) -> None:
    BEGIN.pack_into(window, offset, clock(), preview, site)


def stamp_numbers(
    window: Window, offset: int, codes: bytes, values: tuple[Any, ...], site: int
) -> None:
    """Begin a record whose preview is numbers. Raises if they do not fit their `struct` codes."""
    _layout(codes).pack_into(window, offset, clock(), *values, site)


def stamp_end(window: Window, offset: int, outcome: int, size: int) -> None:
    END.pack_into(window, offset + END_AT, outcome, size, clock())


@functools.cache
def _layout(codes: bytes) -> struct.Struct:
    numbers = f"{codes.decode()}{PREVIEW_SIZE - 8 * len(codes)}x"
    return struct.Struct(BEGIN.format.replace(f"{PREVIEW_SIZE}s", numbers))
