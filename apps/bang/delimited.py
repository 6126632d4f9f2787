"""The view for unquoted lines whose cells have any widths.

Listing every delimiter's offset would cost three times the text in memory traffic. Instead the
delimiters become one bit a byte. Each line takes the 64 bits from its start as an integer, and
clearing the lowest set bit steps all lines on to their next cell at once.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cells import Flags, case_numbers, changes, symbols, word_size
from .layout import Layout
from .spellings import Irregular, Numbers, Packed, Spellings, greatest, least

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.intp]
Bits = NDArray[np.uint64]

# Flags for a whole block would push its text out of the cache.
_SLICE_BYTES = 1 << 17
_CR = ord("\r")
_ZEROS = np.uint64(int.from_bytes(b"0" * 8))
# NumPy converts a plain integer anew at every call.
_ONE = np.array(1, np.uint64)


class _Bounds(NamedTuple):
    """A column's cells end at `base + reach + bias`. The sum is left until it is needed."""

    base: Offsets
    reach: Bytes
    bias: int
    widths: Bytes


class DelimitedCells:
    def __init__(self, text: bytes, layout: Layout) -> None:
        if b'"' in text:
            raise Irregular
        self._text = np.frombuffer(text, np.uint8)
        line_end = b"\r\n" if text.endswith(b"\r\n") else b"\n"
        delimiters, controls = _marks(self._text, ord(layout.delimiter))
        ends = _line_ends(self._text, controls, line_end)
        if _count(delimiters) != len(ends) * (layout.width - 1):
            raise Irregular
        starts = np.concatenate(([0], ends[:-1] + len(line_end)))
        bounds = _walk(delimiters, starts, ends, layout.width, {*layout.positions.values()})
        self._bounds = {name: bounds[position] for name, position in layout.positions.items()}
        self._packed: dict[str, Packed] = {}

    def _load(self, cells: _Bounds, size: int, skip: int = 0) -> Packed:
        """Return the `size` bytes that end `skip` bytes before each cell does."""
        offsets = cells.reach.astype(np.intp)
        offsets += cells.base
        text, bias = self._text, cells.bias - skip - size
        # Shifting the text is free, whereas shifting the offsets is one more pass over them.
        if bias >= 0 and offsets[0] >= 0:
            text = text[bias:]
        else:
            offsets += bias
        if offsets[0] < 0:
            text = np.concatenate((np.zeros(-offsets[0], np.uint8), text))
            offsets -= offsets[0]
        if size > 2:
            words: Packed = np.ndarray(len(text) - size + 1, f"<u{size}", text, 0, 1)
            return words[offsets]
        if size == 1:
            return text.take(offsets)
        # Two single bytes load faster than one unaligned word.
        words = text[1:].take(offsets).astype(np.uint16)
        words *= 256
        words += text.take(offsets)
        return words

    def values(self, column: str, spellings: Spellings) -> Numbers:
        if column not in self._packed:
            cells = self._bounds[column]
            size = word_size(greatest(cells.widths))
            self._packed[column] = words = self._load(cells, size)
            if least(cells.widths) < size:
                spare = np.subtract(size, cells.widths, dtype=words.dtype)
                spare *= 8
                words >>= spare
        return spellings.of_packed(self._packed[column])

    def differ(self, *columns: str) -> Flags:
        keys: list[NDArray[Any]] = []
        for column in columns:
            if column == "C_CASE":
                keys += self._digits(self._bounds[column]) or [self._cases(self._bounds[column])]
            else:
                keys.append(self.values(column, symbols()))
        return changes(keys)

    def _cases(self, cells: _Bounds) -> NDArray[np.object_]:
        """Read case numbers such as `7.0` one by one; they are too many for a memo."""
        ends = cells.base + cells.reach + cells.bias
        text = self._text.tobytes().decode("latin-1")
        spans = map(slice, (ends - cells.widths).tolist(), ends.tolist())
        spelled = list(map(text.__getitem__, spans))
        numbers = case_numbers(spelled)
        if not all(numbers) or not all(map(str.isascii, spelled)):
            raise Irregular
        return numbers

    def _digits(self, cells: _Bounds) -> list[Packed] | None:
        """Return cells of up to 16 digits as one or two words, a digit to a byte."""
        narrowest, widest = least(cells.widths), greatest(cells.widths)
        if narrowest == 0 or widest > 16:
            return None
        words = []
        for skip in range(0, widest, 8):
            word = self._load(cells, 8, skip)
            word ^= _ZEROS
            if narrowest == widest:
                word >>= 8 * max(skip + 8 - widest, 0)
            else:
                spare = skip + 8 - np.minimum(cells.widths, skip + 8)
                word &= ~np.uint64(0) << (spare * 8).astype(np.uint64)
            if greatest(word.view(np.uint8)) > 9:
                return None
            words.append(word)
        return words


def _marks(text: Bytes, delimiter: int) -> tuple[Bits, Bits]:
    """Return the bits of the delimiters and of the other low control bytes, first byte lowest.

    Each has an empty word after the last.
    """
    packed = np.zeros((2, (len(text) // 64 + 2) * 8), np.uint8)
    for start in range(0, len(text), _SLICE_BYTES):
        piece = text[start : start + _SLICE_BYTES]
        place = slice(start // 8, (start + len(piece) + 7) // 8)
        packed[0, place] = np.packbits(piece == delimiter, bitorder="little")
        packed[1, place] = np.packbits(piece <= _CR, bitorder="little")
    delimiters, controls = packed.view("<u8")
    return delimiters, controls & ~delimiters if delimiter <= _CR else controls


def _count(bits: Bits) -> int:
    return int(np.bitwise_count(bits).sum(dtype=np.uint32))


def _line_ends(text: Bytes, controls: Bits, line_end: bytes) -> Offsets:
    """Return the offset of each line's end. No other control byte, NUL or a lone CR, may occur."""
    firsts = controls
    if len(line_end) == 2:
        firsts = controls << _ONE
        firsts[1:] |= controls[:-1] >> 63
        firsts = controls & ~firsts
    # Only one line end in each 32 bytes is found; the count notices any other.
    groups = firsts.astype("<u8", copy=False).view("<u4")
    ends: Offsets = (groups != 0).nonzero()[0]
    if len(ends) * len(line_end) != _count(controls):
        raise Irregular
    within = np.bitwise_count(groups.take(ends) - 1)
    ends *= 32
    ends += within
    for distance, byte in enumerate(line_end):
        if np.count_nonzero(text[distance:].take(ends, mode="clip") != byte):
            raise Irregular
    return ends


def _window(bits: Bits, offsets: Offsets) -> Bits:
    """Return the 64 bits from each offset on."""
    words = offsets >> 6
    shifts = (offsets & 63).view(np.uint64)
    window, above = bits.take(words), bits[1:].take(words)
    window >>= shifts
    above <<= np.subtract(64, shifts, out=shifts)
    window |= above
    return window


def _walk(
    delimiters: Bits, starts: Offsets, ends: Offsets, width: int, wanted: Collection[int]
) -> dict[int, _Bounds]:
    """Step through every line's cells, and return the bounds of the columns that are wanted."""
    bounds = {}
    passed = 0
    while passed < width - 1:
        window = _window(delimiters, starts)
        lowered = np.empty_like(window)
        held = np.bitwise_count(window)
        steps = min(least(held), width - 1 - passed)
        if not steps:
            raise Irregular
        # Subtracting one trades the lowest set bit for all the zeros below it, so the count
        # of bits then rises, from one step to the next, by the width of the cell between.
        before = count = held - 1
        base = starts - held
        for step in range(steps):
            np.subtract(window, _ONE, out=lowered)
            window &= lowered
            position = passed + step
            if position in wanted or position + 1 in wanted or step == steps - 1:
                before, count = count, np.bitwise_count(lowered)
            if position in wanted:
                bounds[position] = _Bounds(base, count, step + 1, count - before)
        starts = base + (count + (steps + 1))
        passed += steps
    # No line is short of delimiters, so, as their total is right, none has too many.
    widths = ends - starts
    if least(widths) < 0:
        raise Irregular
    if passed in wanted:
        if greatest(widths) > 255:
            raise Irregular
        reach = widths.astype(np.uint8)
        bounds[passed] = _Bounds(starts, reach, 0, reach)
    return bounds
