"""Three views of a run of records as columns of cells, from the fastest to the most tolerant.

The two that work on bytes assume nothing: each checks every line it is given, and raises
`Irregular` unless the parser would find the same cells.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .fields import INVALID, canonical, case_number
from .layout import Layout, Row
from .spellings import Numbers, Packed, Spellings

Flags = NDArray[np.bool]

# Cells are loaded as words that end where they do, so the first needs bytes before it.
MARGIN = bytes(16)
_CR, _LF = b"\r\n"
_PATTERN_LINES = 128
_ZEROS = np.uint64(int.from_bytes(b"0" * 8))


class Irregular(Exception):
    """The lines need a more tolerant view."""


class Cells(Protocol):
    def values(self, column: str, spellings: Spellings) -> Numbers:
        """Return what each of the column's cells means."""

    def differ(self, *columns: str) -> Flags:
        """Return whether each record but the first differs in these from the one before."""


@functools.cache
def _symbols() -> Spellings:
    """Return a memo that gives two cells one number if they are spellings of one value."""
    numbers: dict[str, int] = {}
    return Spellings(lambda cell: numbers.setdefault(canonical(cell), len(numbers)), np.int32)


def _changes(columns: Sequence[Packed | Numbers]) -> Flags:
    changed: Flags = columns[0][1:] != columns[0][:-1]
    for column in columns[1:]:
        changed |= column[1:] != column[:-1]
    return changed


def _word_size(width: int) -> int:
    if width > 8:
        raise Irregular
    return 2 if width <= 2 else 4 if width <= 4 else 8


class FixedCells:
    """Lines of digits and capitals that all have their delimiters where the first one has.

    A value then has one spelling, so records are compared as raw bytes, eight at a time.
    """

    def __init__(self, text: bytes, layout: Layout) -> None:
        length = text.index(_LF) + 1 - len(MARGIN)
        self._count, rest = divmod(len(text) - len(MARGIN), length)
        first = text[len(MARGIN) : len(MARGIN) + length]
        widths = [len(cell) for cell in first.rstrip(b"\r\n").split(layout.delimiter.encode())]
        if rest or len(widths) != layout.width or first.endswith(b"\r\r\n"):
            raise Irregular
        self._text = text
        self._length = length
        self._positions = layout.positions
        self._widths = widths
        self._starts = list(itertools.accumulate((w + 1 for w in widths), initial=len(MARGIN)))
        self._verify(first.translate(_blanking(layout.delimiter)), layout.delimiter)

    def _verify(self, pattern: bytes, delimiter: str) -> None:
        lowest, spread = _allowed_bytes(pattern)
        lines = np.frombuffer(self._text, np.uint8, offset=len(MARGIN))
        whole = len(lines) - len(lines) % len(lowest)
        rest = len(lines) - whole
        # A byte below its range wraps round to far above it.
        excess = lines[:whole].reshape(-1, len(lowest)) - lowest
        if (excess.max(axis=0, initial=0) > spread).any():
            raise Irregular
        if (lines[whole:] - lowest[:rest] > spread[:rest]).any():
            raise Irregular
        # A semicolon lies between the digits and the capitals.
        if "0" <= delimiter <= "Z":
            expected = self._count * (len(self._widths) - 1)
            if np.count_nonzero(lines == ord(delimiter)) != expected:
                raise Irregular

    def _words(self, start: int, stop: int) -> Packed:
        """Return up to eight bytes of every line, given by their place in the first."""
        width = stop - start
        size = 1 if width == 1 else _word_size(width)
        view: Packed = np.ndarray(self._count, f"<u{size}", self._text, stop - size, self._length)
        words = view.copy()  # arithmetic is several times as fast on aligned words
        if width < size:
            words >>= 8 * (size - width)
        return words

    def values(self, column: str, spellings: Spellings) -> Numbers:
        position = self._positions[column]
        start = self._starts[position]
        return spellings.of_packed(self._words(start, start + self._widths[position]))

    def differ(self, *columns: str) -> Flags:
        spans: list[list[int]] = []
        for position in sorted(self._positions[column] for column in columns):
            start, stop = self._starts[position], self._starts[position + 1] - 1
            if spans and spans[-1][1] + 1 == start:
                spans[-1][1] = stop
            else:
                spans.append([start, stop])
        if "C_CASE" in columns:
            self._verify_digits(self._positions["C_CASE"])
        return _changes([word for span in spans for word in self._all_words(*span)])

    def _all_words(self, start: int, stop: int) -> list[Packed]:
        return [self._words(at, min(at + 8, stop)) for at in range(start, stop, 8) or [start]]

    def _verify_digits(self, position: int) -> None:
        words = self._all_words(self._starts[position], self._starts[position + 1] - 1)
        if not self._widths[position] or any(w.view(np.uint8).max() > ord("9") for w in words):
            raise Irregular


@functools.cache
def _blanking(delimiter: str) -> bytes:
    """Return the translation that turns every byte of a cell into a zero."""
    return bytes(byte if chr(byte) in f"{delimiter}\r\n" else 0 for byte in range(256))


@functools.lru_cache(maxsize=4)
def _allowed_bytes(pattern: bytes) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return the lowest byte allowed at each place of many lines, and how far above it to go."""
    if b"\r" in pattern[:-2]:
        raise Irregular
    lowest = np.tile(np.frombuffer(pattern, np.uint8), _PATTERN_LINES)
    in_cell = lowest == 0
    lowest[in_cell] = ord("0")
    return lowest, in_cell * np.uint8(ord("Z") - ord("0"))


class DelimitedCells:
    """Lines with no quotes that all have the header's number of cells, of any widths."""

    def __init__(self, text: bytes, layout: Layout) -> None:
        if b'"' in text:
            raise Irregular
        lines = np.frombuffer(text, np.uint8, offset=len(MARGIN))
        line_end = b"\r\n" if text.endswith(b"\r\n") else b"\n"
        marks = lines == ord(layout.delimiter)
        delimiters = np.count_nonzero(marks)
        marks |= lines <= _CR
        ends = np.flatnonzero(marks)
        count, rest = divmod(len(ends), layout.width - 1 + len(line_end))
        if rest or delimiters != count * (layout.width - 1):
            raise Irregular
        self._ends = ends.reshape(count, -1)
        # With a line end closing each row of marks, all the other marks are delimiters.
        self._line_feeds = self._ends[:, -1].copy()
        for distance, byte in enumerate(reversed(line_end)):
            if (lines.take(self._line_feeds - distance) != byte).any():
                raise Irregular
        self._text = text
        self._positions = layout.positions
        self._packed: dict[str, Packed] = {}

    def _bounds(self, column: str) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return where the column's cells end, and their widths."""
        position = self._positions[column]
        ends = self._ends[:, position].copy()
        if position:
            widths = ends - self._ends[:, position - 1]
        else:
            widths = ends + 1
            widths[1:] -= self._line_feeds[:-1] + 1
        widths -= 1
        return ends, widths

    def _words_before(self, ends: NDArray[np.intp], size: int) -> Packed:
        if size == 2:
            # Two single bytes load faster than one unaligned word.
            first, last = (
                np.frombuffer(self._text, np.uint8, offset=len(MARGIN) - back).take(
                    ends, mode="wrap"
                )
                for back in (2, 1)
            )
            return last.astype(np.uint16) << 8 | first
        places = len(self._text) - len(MARGIN)
        words: Packed = np.ndarray(places, f"<u{size}", self._text, len(MARGIN) - size, 1)
        return words[ends]

    def values(self, column: str, spellings: Spellings) -> Numbers:
        if column not in self._packed:
            ends, widths = self._bounds(column)
            size = _word_size(int(widths.max()))
            words = self._words_before(ends, size)
            words >>= (size - widths.astype(words.dtype)) * 8
            self._packed[column] = words
        return spellings.of_packed(self._packed[column])

    def differ(self, *columns: str) -> Flags:
        keys: list[Packed | Numbers] = []
        for column in columns:
            if column == "C_CASE":
                keys += self._padded_digits(column)
                continue
            symbols = self.values(column, _symbols())
            if symbols.min() == INVALID:
                raise Irregular
            keys.append(symbols)
        return _changes(keys)

    def _padded_digits(self, column: str) -> list[Packed]:
        """Return numbers of up to 16 digits as one or two words, a digit to a byte."""
        ends, widths = self._bounds(column)
        widest = int(widths.max())
        if widths.min() == 0 or widest > len(MARGIN):
            raise Irregular
        words = []
        for back in range(0, widest, 8):
            word = self._words_before(ends - back, 8) ^ _ZEROS
            spare_bits = (np.clip(8 + back - widths, 0, 8) * 8).view(np.uint64)
            word >>= spare_bits
            word <<= spare_bits
            if word.view(np.uint8).max() > 9:
                raise Irregular
            words.append(word)
        return words


class ParsedCells:
    """Rows from the parser."""

    def __init__(self, rows: Sequence[Row], layout: Layout) -> None:
        columns = list(zip(*rows, strict=True))
        self._columns = {name: columns[position] for name, position in layout.positions.items()}

    @functools.cached_property
    def cases(self) -> NDArray[np.object_]:
        return np.array(list(map(case_number, self._columns["C_CASE"])), object)

    def values(self, column: str, spellings: Spellings) -> Numbers:
        return spellings.of_text(self._columns[column])

    def differ(self, *columns: str) -> Flags:
        return _changes(
            [self.cases if name == "C_CASE" else self.values(name, _symbols()) for name in columns]
        )
