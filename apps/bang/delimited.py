"""The view for unquoted lines whose cells have any widths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cells import Flags, case_numbers, changes, symbols, word_size
from .grid import Grid, Offsets
from .layout import Layout
from .spellings import Irregular, Numbers, Packed, Spellings, greatest

_ZEROS = np.uint64(int.from_bytes(b"0" * 8))


class DelimitedCells:
    def __init__(self, text: bytes, layout: Layout) -> None:
        if b'"' in text:
            raise Irregular
        self._grid = Grid(text, layout.delimiter, layout.width)
        self._layout = layout
        self._packed: dict[str, Packed] = {}

    def values(self, column: str, spellings: Spellings) -> Numbers:
        if column not in self._packed:
            self._packed[column] = self._pack(self._layout.positions[column])
        return spellings.of_packed(self._packed[column])

    def differ(self, *columns: str) -> Flags:
        keys: list[NDArray[Any]] = []
        for column in columns:
            if column == "C_CASE":
                position = self._layout.positions[column]
                keys += self._digits(position) or [self._cases(position)]
            else:
                keys.append(self.values(column, symbols()))
        return changes(keys)

    def _pack(self, position: int) -> Packed:
        narrowest, widest = self._grid.extremes(position)
        size = word_size(widest)
        offsets = self._grid.offsets(position, size)
        if size == 2 and narrowest and position:
            # Two single bytes load faster than one unaligned word. Before a cell of one byte
            # lies a delimiter, so the widths are not needed.
            first = self._grid.text.take(offsets)
            first *= (first != ord(self._layout.delimiter)).view(np.uint8)
            words = self._grid.text[1:].take(offsets).astype(np.uint16)
            words *= 256
            words += first
            return words
        packed = self._load(offsets, size)
        if narrowest < size:
            packed >>= (size - self._grid.widths(position)).astype(packed.dtype) * 8
        return packed

    def _load(self, offsets: Offsets, size: int) -> Packed:
        """Return the `size` bytes at each offset, with zeros for any before the text."""
        text = self._grid.text
        if offsets[0] < 0:
            text = np.concatenate((np.zeros(-offsets[0], np.uint8), text))
            offsets -= offsets[0]
        if size == 1:
            return text.take(offsets)
        # NumPy picks strings twice as fast as it picks unaligned integers.
        strings: NDArray[np.bytes_] = np.ndarray(len(text) - size + 1, f"S{size}", text, 0, 1)
        words: Packed = strings[offsets].view(f"<u{size}")
        return words

    def _cases(self, position: int) -> NDArray[np.object_]:
        """Read case numbers such as `7.0` one by one; they are too many for a memo."""
        stops = self._grid.offsets(position, 0)
        text = self._grid.text.tobytes().decode("latin-1")
        spans = map(slice, (stops - self._grid.widths(position)).tolist(), stops.tolist())
        spelled = list(map(text.__getitem__, spans))
        numbers = case_numbers(spelled)
        if not all(numbers) or not all(map(str.isascii, spelled)):
            raise Irregular
        return numbers

    def _digits(self, position: int) -> list[Packed] | None:
        """Return cells of up to 16 digits as one or two words, a digit to a byte."""
        narrowest, widest = self._grid.extremes(position)
        if narrowest == 0 or widest > 16:
            return None
        words = []
        for skip in range(0, widest, 8):
            word = self._load(self._grid.offsets(position, skip + 8), 8)
            word ^= _ZEROS
            if narrowest == widest:
                word >>= 8 * max(skip + 8 - widest, 0)
            else:
                spare = skip + 8 - np.minimum(self._grid.widths(position), skip + 8)
                word &= ~np.uint64(0) << (spare * 8).astype(np.uint64)
            if greatest(word.view(np.uint8)) > 9:
                return None
            words.append(word)
        return words
