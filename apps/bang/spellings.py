"""Applies a Python function of a cell's text to a whole column, at NumPy's speed.

A column of millions of cells has only a few hundred spellings. Each is given to the function
once and remembered, so the fast readers and the parser share one definition of every value.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .fields import INVALID

Packed = NDArray[np.unsignedinteger[Any]]
Numbers = NDArray[np.signedinteger[Any]]

_SLOTS = 1 << 16
_UNSEEN = INVALID - 1
_MULTIPLIER = np.array(0x9E3779B97F4A7C15, np.uint64)
_SHIFT = np.array(48, np.uint64)


class Irregular(Exception):
    """The lines need a more tolerant view, or the parser's word on what is wrong with them."""


# On a block's few thousand items, these cost a third of what `min` and `max` do.
def least(numbers: Packed | Numbers) -> int:
    return int(numbers[numbers.argmin()])


def greatest(numbers: Packed | Numbers) -> int:
    return int(numbers[numbers.argmax()])


def _distinct(keys: Packed) -> Packed:
    """As `np.unique`, which is slow to load and to call."""
    ordered = np.sort(keys)
    return np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))


def _slots(keys: Packed) -> NDArray[np.int64]:
    slots = keys * _MULTIPLIER
    slots >>= _SHIFT
    return slots.view(np.int64)


class Memo:
    """A function of 64-bit keys, remembered in a hash table without chains."""

    def __init__(self, function: Callable[[int], int], dtype: type[np.signedinteger[Any]]) -> None:
        self._function = function
        self._numbers = np.zeros(_SLOTS, dtype)
        # An empty slot holds a key that belongs in another.
        self._keys = np.zeros(_SLOTS, np.uint64)
        self._keys[0] = 1

    def look_up(self, keys: Packed) -> Numbers:
        slots = _slots(keys)
        numbers = self._numbers.take(slots)
        rows = (self._keys.take(slots) != keys).nonzero()[0]
        if len(rows):
            missed = keys.take(rows)
            new = _distinct(missed)
            learnt = np.array(list(map(self._function, new.tolist())), numbers.dtype)
            slots = _slots(new)
            # Of two keys with one slot, the later wins in both.
            self._keys[slots], self._numbers[slots] = new, learnt
            numbers[rows] = learnt.take(new.searchsorted(missed))
        return numbers


class Spellings(dict[str, int]):
    """The memo of `meaning`, which returns INVALID or a number that fits `dtype`."""

    def __init__(self, meaning: Callable[[str], int], dtype: type[np.signedinteger[Any]]) -> None:
        self._meaning = meaning
        self._dtype = dtype
        self._short = np.full(_SLOTS, _UNSEEN, dtype)
        self._long = Memo(self._of_key, dtype)

    def __missing__(self, cell: str) -> int:
        self[cell] = number = self._meaning(cell)
        return number

    def of_text(self, cells: Sequence[str]) -> Numbers:
        return np.fromiter(map(self.__getitem__, cells), self._dtype, len(cells))

    def of_packed(self, cells: Packed) -> Numbers:
        """Look up cells whose bytes are packed into integers, first byte lowest, among NULs.

        Raises `Irregular` at an invalid one, so only valid spellings are ever in the arrays.
        """
        if cells.itemsize <= 2:
            return self._of_short(cells)
        # Files are sorted by year, so that column seldom changes within a block.
        if cells[0] == cells[-1] and not np.count_nonzero(cells != cells[0]):
            return np.full(len(cells), self._of_key(int(cells[0])), self._dtype)
        return self._long.look_up(cells.astype(np.uint64, copy=False))

    def _of_short(self, keys: Packed) -> Numbers:
        numbers = self._short.take(keys)
        if least(numbers) == _UNSEEN:
            for key in _distinct(keys[numbers == _UNSEEN]).tolist():
                self._short[key] = self._of_key(key)
            return self._short.take(keys)
        return numbers

    def _of_key(self, key: int) -> int:
        text = key.to_bytes(8, "little").strip(b"\0")
        # Only the parser knows the file's encoding.
        if not text.isascii() or (number := self[text.decode()]) == INVALID:
            raise Irregular
        return number
