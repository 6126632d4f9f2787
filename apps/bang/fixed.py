"""The view for fixed-width lines, where a column is a strided slice of the text."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cells import Flags, changes, word_size
from .layout import Layout
from .spellings import Irregular, Numbers, Packed, Spellings, greatest

Span = tuple[int, int]

_LONGEST_LINE = 4096
# Lines are checked this many side by side, since NumPy is slow over short rows.
_PATTERN_LINES = 128


class FixedCells:
    """Lines of digits and capitals that all have their delimiters where the first one has.

    A value then has one spelling, so records are compared as raw bytes, eight at a time.
    """

    def __init__(self, text: bytes, layout: Layout) -> None:
        self._length = text.index(b"\n") + 1
        self._count, rest = divmod(len(text), self._length)
        if rest:
            raise Irregular
        pattern = _pattern(text[: self._length].translate(_blanking(layout.delimiter)))
        if len(pattern.spans) != layout.width:
            raise Irregular
        _verify(np.frombuffer(text, np.uint8), pattern)
        # A semicolon lies between the digits and the capitals, so the pattern lets it through.
        if "0" <= layout.delimiter <= "Z":
            delimiters = np.count_nonzero(np.frombuffer(text, np.uint8) == ord(layout.delimiter))
            if delimiters != self._count * (layout.width - 1):
                raise Irregular
        self._text = text
        self._spans = {name: pattern.spans[position] for name, position in layout.positions.items()}

    def _words(self, start: int, stop: int) -> Packed:
        """Return up to eight bytes of every line, given by their place in the first."""
        size = word_size(stop - start)
        offset = max(stop - size, 0)
        view: Packed = np.ndarray(self._count, f"<u{size}", self._text, offset, self._length)
        words = view.copy()  # arithmetic is several times as fast on aligned words
        if stop - start < size:
            words <<= 8 * (offset + size - stop)
            words >>= 8 * (size - stop + start)
        return words

    def values(self, column: str, spellings: Spellings) -> Numbers:
        return spellings.of_packed(self._words(*self._spans[column]))

    def differ(self, *columns: str) -> Flags:
        if "C_CASE" in columns:
            start, stop = self._spans["C_CASE"]
            digits = [self._words(*part).view(np.uint8) for part in _in_words(((start, stop),))]
            if start == stop or max(map(greatest, digits)) > ord("9"):
                raise Irregular
        spans = tuple(self._spans[column] for column in columns)
        return changes([self._words(*part) for part in _in_words(spans)])


class _Pattern(NamedTuple):
    spans: list[Span]  # of the cells in a line
    lowest: NDArray[np.uint8]  # the lowest byte allowed at each place in _PATTERN_LINES lines
    spread: NDArray[np.uint8]  # how far above that it may be


@functools.cache
def _blanking(delimiter: str) -> bytes:
    """Return the translation that turns every byte of a cell into a zero."""
    return bytes(byte if chr(byte) in f"{delimiter}\r\n" else 0 for byte in range(256))


@functools.lru_cache(maxsize=4)
def _pattern(blanked: bytes) -> _Pattern:
    if b"\r" in blanked[:-2] or len(blanked) > _LONGEST_LINE:
        raise Irregular
    stops = [place for place, byte in enumerate(blanked.replace(b"\r\n", b"\n")) if byte]
    lowest = np.tile(np.frombuffer(blanked, np.uint8), _PATTERN_LINES)
    in_cell = lowest == 0
    lowest[in_cell] = ord("0")
    spans = [(before + 1, stop) for before, stop in itertools.pairwise([-1, *stops])]
    return _Pattern(spans, lowest, in_cell * np.uint8(ord("Z") - ord("0")))


def _verify(text: NDArray[np.uint8], pattern: _Pattern) -> None:
    whole = len(text) - len(text) % len(pattern.lowest)
    stack, tail = text[:whole].reshape(-1, len(pattern.lowest)), text[whole:]
    for extremes in (stack.min(axis=0), stack.max(axis=0), tail) if whole else (tail,):
        places = slice(len(extremes))
        # A byte below its range wraps round to far above it.
        if np.count_nonzero(extremes - pattern.lowest[places] > pattern.spread[places]):
            raise Irregular


@functools.lru_cache(maxsize=16)
def _in_words(spans: tuple[Span, ...]) -> list[Span]:
    """Join neighbouring cells, and cut them again into parts of at most eight bytes."""
    runs: list[Span] = []
    for start, stop in sorted(spans):
        runs.append((runs.pop()[0] if runs and runs[-1][1] + 1 == start else start, stop))
    return [
        (at, min(at + 8, stop)) for start, stop in runs for at in range(start, stop, 8) or [start]
    ]
