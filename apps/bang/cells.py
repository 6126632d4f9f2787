"""A run of records, seen as columns of cells.

There are three views, from the fastest to the most tolerant: `fixed.FixedCells`,
`delimited.DelimitedCells` and `ParsedCells`. The first two work on bytes and assume nothing:
each checks every line, and raises `Irregular` unless the parser would find the same cells.
"""

import functools
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .fields import canonical, case_number
from .layout import Layout, Row
from .spellings import Irregular, Numbers, Spellings

Flags = NDArray[np.bool]


class Cells(Protocol):
    def values(self, column: str, spellings: Spellings) -> Numbers:
        """Return what each of the column's cells means."""

    def differ(self, *columns: str) -> Flags:
        """Return whether each record but the first differs in these from the one before."""


@functools.cache
def symbols() -> Spellings:
    """Return a memo that gives two cells one number if they are spellings of one value."""
    numbers: dict[str, int] = {}
    return Spellings(lambda cell: numbers.setdefault(canonical(cell), len(numbers)), np.int32)


def case_numbers(cells: Sequence[str]) -> NDArray[np.object_]:
    numbers = {cell: case_number(cell) for cell in set(cells)}
    return np.array(list(map(numbers.__getitem__, cells)), object)


def changes(columns: Sequence[NDArray[Any]]) -> Flags:
    changed: Flags = columns[0][1:] != columns[0][:-1]
    for column in columns[1:]:
        changed |= column[1:] != column[:-1]
    return changed


def word_size(width: int) -> int:
    """Return the size of the smallest integer that holds `width` bytes."""
    if width > 8:
        raise Irregular
    return (1, 1, 2, 4, 4, 8, 8, 8, 8)[width]


def rows_differ(first: Row, second: Row, layout: Layout, *columns: str) -> bool:
    """`Cells.differ` for a single pair of rows."""
    for column in columns:
        identify = case_number if column == "C_CASE" else symbols().__getitem__
        position = layout.positions[column]
        if identify(first[position]) != identify(second[position]):
            return True
    return False


class ParsedCells:
    """Rows from the parser."""

    def __init__(self, rows: Sequence[Row], layout: Layout) -> None:
        columns = list(zip(*rows, strict=True))
        self._columns = {name: columns[position] for name, position in layout.positions.items()}

    @functools.cached_property
    def cases(self) -> NDArray[np.object_]:
        return case_numbers(self._columns["C_CASE"])

    def values(self, column: str, spellings: Spellings) -> Numbers:
        return spellings.of_text(self._columns[column])

    def differ(self, *columns: str) -> Flags:
        return changes(
            [self.cases if name == "C_CASE" else self.values(name, symbols()) for name in columns]
        )
