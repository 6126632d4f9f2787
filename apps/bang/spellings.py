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
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Spellings(dict[str, int]):
    """The memo of `meaning`, which returns INVALID or a number that fits `dtype`."""

    def __init__(self, meaning: Callable[[str], int], dtype: type[np.signedinteger[Any]]) -> None:
        self._meaning = meaning
        self._dtype = dtype
        self._short = np.full(_SLOTS, _UNSEEN, dtype)
        # A hash table without chains. Every slot starts as the empty cell, whose key is 0.
        self._long_keys = np.zeros(_SLOTS, np.uint64)
        self._long = np.full(_SLOTS, self[""], dtype)

    def __missing__(self, cell: str) -> int:
        self[cell] = number = self._meaning(cell)
        return number

    def of_text(self, cells: Sequence[str]) -> Numbers:
        return np.fromiter(map(self.__getitem__, cells), self._dtype, len(cells))

    def of_packed(self, cells: Packed) -> Numbers:
        """Look up cells whose bytes are packed into integers, first byte lowest."""
        if cells.itemsize <= 2:
            slots = cells.astype(np.intp)
            numbers = self._short.take(slots, mode="wrap")
            if numbers.min() == _UNSEEN:
                new = numbers == _UNSEEN
                self._short[slots[new]] = numbers[new] = self._learn(cells[new])
            return numbers
        keys = cells.astype(np.uint64, copy=False)
        slots = (keys * _MULTIPLIER >> 48).view(np.int64)
        numbers = self._long.take(slots, mode="wrap")
        new = self._long_keys.take(slots, mode="wrap") != keys
        if new.any():
            numbers[new] = self._learn(keys[new])
            # Where two new keys want one slot, the number must follow the key that got it.
            self._long_keys[slots[new]] = keys[new]
            self._long[slots[new]] = self._learn(self._long_keys[slots[new]])
        return numbers

    def _learn(self, cells: Packed) -> Numbers:
        distinct, positions = np.unique(cells, return_inverse=True)
        spelled = [key.to_bytes(8, "little").rstrip(b"\0") for key in distinct.tolist()]
        # Only the parser knows the file's encoding.
        numbers = [self[text.decode()] if text.isascii() else INVALID for text in spelled]
        return np.array(numbers, self._dtype)[positions]
