"""The fast path: counts a block of plain rows without splitting any of them.

The block becomes a bitmap of its delimiters, so most steps touch an eighth of its size or one
number a row. Every row's field count and type are checked. A block with anything unusual is
declined, and the `csv` module then reads it or names the fault.
"""

import numpy as np
from numpy.typing import NDArray

from pypilot_apps.gtrace.layout import Layout
from pypilot_apps.gtrace.schema import EVENT_TYPES

_ONE = np.uint64(1)
_WORD = np.dtype("<u8")


def count_plain_rows(data: bytes, layout: Layout) -> list[int] | None:
    """Return the count of each type in lines that all end with LF, or None to decline."""
    if b'"' in data:
        return None
    text = np.frombuffer(data, np.uint8)
    ends = _places(text == ord("\n"))
    starts = np.concatenate(([0], ends + 1))[:-1]
    filled = ends > starts
    if not filled.all():
        starts, ends = starts[filled], ends[filled]

    bitmap = _bitmap(text == ord(layout.delimiter))
    per_row = layout.width - 1
    if (_bits_before(bitmap, ends) != np.arange(1, len(ends) + 1) * per_row).any():
        return None

    offsets = _field_offsets(bitmap, starts, layout.type_column)
    # A type behind nothing but one-character fields may be a numbered header: 0,1,2,3,...
    if offsets is None or (offsets <= 2 * layout.type_column).any():
        return None
    places = starts + offsets
    types = text.take(places) - np.uint8(ord("0"))
    closer = "\n" if layout.type_column == per_row else layout.delimiter
    if (types >= len(EVENT_TYPES)).any() or (text.take(places + 1) != ord(closer)).any():
        return None
    counts: list[int] = np.bincount(types, minlength=len(EVENT_TYPES)).tolist()
    return counts


def _bitmap(flags: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Pack flags into whole words, with a spare one so that a word can be read from any byte."""
    packed = np.packbits(flags, bitorder="little")
    return np.concatenate((packed, np.zeros(16 - len(packed) % 8, np.uint8)))


def _places(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """As `np.flatnonzero`, but faster where no word has two flags, as with the trace's rows."""
    words = _bitmap(flags).view(_WORD)
    flagged = np.flatnonzero(words != 0)
    bits = words.take(flagged)
    below = bits - _ONE
    if (bits & below).any():
        return np.flatnonzero(flags)
    places: NDArray[np.intp] = (flagged << 6) + np.bitwise_count(below)
    return places


def _bits_before(bitmap: NDArray[np.uint8], places: NDArray[np.intp]) -> NDArray[np.intp]:
    words = bitmap.view(_WORD)
    totals = np.bitwise_count(words).cumsum(dtype=np.intp)
    word = places >> 6
    beyond = np.bitwise_count(words.take(word) >> (places & 63).astype(np.uint64))
    before: NDArray[np.intp] = totals.take(word) - beyond
    return before


def _field_offsets(
    bitmap: NDArray[np.uint8], starts: NDArray[np.intp], column: int
) -> NDArray[np.uint8] | None:
    """Return how far into each row a column starts, or None if that is beyond one word's reach."""
    word_at_byte = np.ndarray(len(bitmap) - 7, _WORD, bitmap, strides=(1,))
    bits = word_at_byte[starts >> 3] >> (starts & 7).astype(np.uint64)
    for _ in range(column - 1):
        bits &= bits - _ONE  # drops the row's first remaining delimiter
    if column == 0 or not bits.all():
        return None
    offsets: NDArray[np.uint8] = np.bitwise_count(bits ^ (bits - _ONE))
    return offsets
