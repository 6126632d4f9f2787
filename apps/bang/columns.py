"""Turns a layout's cells into numbers. The scanner and the parser share these meanings."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .fields import (
    COLLISION_COLUMNS,
    INVALID,
    UNKNOWN,
    VEHICLE_COLUMNS,
    canonical,
    case_number,
    codes_within,
)
from .layout import Layout
from .records import Numbers

_MOST_SYMBOLS = 30_000
_CACHED_SPELLINGS = 4096
# A key is a year followed by 15 digits of the case, and fits in 64 bits.
_CASES_A_YEAR = 10**15
_BEYOND_ALL_KEYS = 10**19


class Field(NamedTuple):
    """One way of reading one column."""

    name: str
    position: int
    meaning: Callable[[str], int]
    complaint: str  # about a cell whose meaning is INVALID


def _field(layout: Layout, name: str, meaning: Callable[[str], int], complaint: str = "") -> Field:
    remembered = functools.lru_cache(_CACHED_SPELLINGS)(meaning)
    return Field(name, layout.positions[name], remembered, complaint)


def coded_fields(layout: Layout, years: range | None) -> list[Field]:
    """Return the fields whose values are kept, C_YEAR first."""
    fields = [
        _field(layout, name, codes.decode, f"is not {codes.expected}, nor unknown")
        for name, codes in codes_within(years).items()
    ]
    # It only shows whether rows are in order, which matters only without C_CASE.
    if "P_ID" in layout.positions and not layout.has_case:
        fields.append(_field(layout, "P_ID", _person_number))
    return fields


def _person_number(cell: str) -> int:
    text = canonical(cell)
    return int(text) if text.isdecimal() and len(text) <= 2 else UNKNOWN


def compared_fields(layout: Layout) -> list[Field]:
    """Return the fields that tell collisions apart where there is no C_CASE."""
    complaint = f"is not a code: the column holds over {_MOST_SYMBOLS:,} different values"
    names = () if layout.has_case else (*COLLISION_COLUMNS, *VEHICLE_COLUMNS)
    return [_field(layout, name, functools.partial(_symbol, {}), complaint) for name in names]


def _symbol(known: dict[str, int], cell: str) -> int:
    """Give two cells one number if they are spellings of one value."""
    number = known.setdefault(canonical(cell), len(known))
    return number if number < _MOST_SYMBOLS else INVALID


def case_numbers(cells: Sequence[str]) -> Numbers | int:
    """Return the cells' numbers, ready for `case_keys`, or the index of one that has none."""
    digits = list(map(case_number, cells))
    if "" in digits:
        return digits.index("")
    numbers = list(map(int, digits))
    if max(numbers) < _CASES_A_YEAR:
        return np.array(numbers, np.uint64)
    return np.array([n if n < _CASES_A_YEAR else n * _BEYOND_ALL_KEYS for n in numbers], object)


def case_keys(years: Numbers, cases: Numbers) -> Numbers:
    """Return one number for each pair of a year and a case."""
    keys: Numbers = years.astype(cases.dtype)
    keys *= _CASES_A_YEAR
    keys += cases
    return keys
