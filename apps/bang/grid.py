"""Finds the cells in unquoted lines.

Listing every delimiter's offset costs three times the text in memory traffic. Instead the
delimiters become one bit a byte, and each line takes its first 64 bits as an integer: its shape.
Millions of lines have only a thousand or so shapes, so the offsets of each are remembered.
Lines with a delimiter further on are stepped through, all at once, a cell at a time.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .spellings import Irregular, Memo, Numbers, greatest, least

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.intp]
Bits = NDArray[np.uint64]

# Flags for a whole block would push its text out of the cache.
_SLICE_BYTES = 1 << 18
# Free text between the columns can give every line a shape of its own.
_MOST_SHAPES = 1 << 13
_CR = ord("\r")
# NumPy converts a plain integer anew at every call.
_ONE = np.array(1, np.uint64)


class Extremes(NamedTuple):
    """No cell of a column is narrower or wider than this."""

    narrowest: int
    widest: int


class Grid:
    """Where the cells are in lines that all have `width` of them."""

    def __init__(self, text: bytes, delimiter: str, width: int) -> None:
        self.text = np.frombuffer(text, np.uint8)
        line_end = b"\r\n" if text.endswith(b"\r\n") else b"\n"
        delimiters, controls = _marks(self.text, ord(delimiter))
        self._ends = ends = _line_ends(self.text, controls, line_end)
        self._starts = starts = np.zeros_like(ends)
        np.add(ends[:-1], len(line_end), out=starts[1:])
        self._last = width - 1
        # If this is right and no line is short of delimiters, then none has too many.
        if _count(delimiters) != len(ends) * self._last:
            raise Irregular
        self._lengths = ends - starts
        shapes = _window(delimiters, starts)
        shapes &= (_ONE << self._lengths.view(np.uint64)) - _ONE
        # For each column but the last, where its cells stop in each shape, or else in each line.
        self._stops: Numbers
        self._extremes: list[Extremes] = []
        known = _known_shapes(self._last)
        self._shapes = known.number(shapes)
        if self._shapes is not None:
            self._stops, self._extremes = known.stops, known.extremes
        else:
            self._stops = _walk(delimiters, starts, self._lengths, self._last)

    def _by_line(self, numbers: Numbers) -> Numbers:
        return numbers if self._shapes is None else numbers.take(self._shapes)

    def offsets(self, position: int, back: int) -> Offsets:
        """Return the offset that is `back` bytes before each of a column's cells stops."""
        if position == self._last:
            return self._ends - back
        offsets = self._by_line(self._stops[position] - back).astype(np.intp, copy=False)
        offsets += self._starts
        return offsets

    def widths(self, position: int) -> Numbers:
        starts = self._stops[position - 1] + 1 if position else np.zeros_like(self._stops[0])
        if position == self._last:
            return self._lengths - self._by_line(starts)
        return self._by_line(self._stops[position] - starts)

    def extremes(self, position: int) -> Extremes:
        if position < len(self._extremes):
            known = self._extremes[position]
            # Those of all shapes so far will do, unless an odd line has widened them.
            if known.widest <= 2 or known.narrowest == known.widest:
                return known
        widths = self.widths(position)
        return Extremes(least(widths), greatest(widths))


class _Shapes:
    """Numbers the shapes that have `count` delimiters, in the order in which they are met."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._numbers: dict[int, int] = {}
        self._memo = Memo(self._number_of, np.intp)
        self._new: list[int] = []
        self._room = np.empty((min(count, 64), _MOST_SHAPES), np.intp)
        self._narrowest, self._widest = np.full(count, 64), np.full(count, 0)
        self.stops: Offsets = self._room[:, :0]
        self.extremes: list[Extremes] = []

    def number(self, shapes: Bits) -> Numbers | None:
        """Return None if a shape lacks a delimiter, or once there are too many shapes."""
        if len(self._numbers) > _MOST_SHAPES or least(np.bitwise_count(shapes)) != self._count:
            return None
        numbers = self._memo.look_up(shapes)
        if len(self._numbers) > _MOST_SHAPES:
            return None
        if self._new:
            self._learn(np.array(self._new, np.uint64))
            self._new.clear()
        return numbers

    def _number_of(self, shape: int) -> int:
        if shape not in self._numbers:
            self._numbers[shape] = len(self._numbers)
            self._new.append(shape)
        return self._numbers[shape]

    def _learn(self, shapes: Bits) -> None:
        bits = np.unpackbits(shapes.astype("<u8").view(np.uint8), bitorder="little")
        stops = bits.nonzero()[0].reshape(-1, self._count) & 63
        self.stops = self._room[:, : len(self._numbers)]
        self.stops[:, -len(shapes) :] = stops.T
        widths = stops.copy()
        widths[:, 1:] -= stops[:, :-1] + 1
        if np.count_nonzero((widths < self._narrowest) | (widths > self._widest)):
            self._narrowest = np.minimum(self._narrowest, widths.min(axis=0))
            self._widest = np.maximum(self._widest, widths.max(axis=0))
            self.extremes = list(map(Extremes, self._narrowest.tolist(), self._widest.tolist()))


_known_shapes = functools.cache(_Shapes)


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


def _walk(delimiters: Bits, starts: Offsets, lengths: Offsets, count: int) -> Numbers:
    """Return the place in each line of its first delimiter, of its second, and so on."""
    stops = np.empty((count, len(starts)), np.int16)
    if 64 * count > np.iinfo(stops.dtype).max:
        raise Irregular
    reached = np.zeros(len(starts), np.int16)
    passed = 0
    while passed < count:
        window = _window(delimiters, starts + reached)
        lowered = np.empty_like(window)
        held = np.bitwise_count(window)
        steps = min(least(held), count - passed)
        if not steps:
            raise Irregular
        # Subtracting one trades the lowest set bit for all the zeros below it, so the count
        # of bits then tells where that one was.
        reached -= held
        for row in stops[passed : passed + steps]:
            np.subtract(window, _ONE, out=lowered)
            window &= lowered
            reached += 1
            np.add(reached, np.bitwise_count(lowered), out=row)
        passed += steps
        reached = stops[passed - 1] + 1
    if np.count_nonzero(reached > lengths):
        raise Irregular
    return stops
