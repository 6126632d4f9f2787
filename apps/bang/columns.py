"""Turns a layout's cells into numbers. The scanner and the parser share these meanings."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from .fields import INVALID, UNKNOWN_PERSON, canonical, case_number, codes_within
from .layout import Layout
from .records import CASES_A_YEAR, ROW

_MOST_SYMBOLS = 30_000
_CACHED_SPELLINGS = 4096


class Field(NamedTuple):
    """One way of reading one column."""

    name: str
    position: int
    meaning: Callable[[str], int]
    complaint: str  # about a cell whose meaning is INVALID


def fields_of(layout: Layout, years: range | None) -> list[Field | None]:
    """Return a field for each place in a row of codes, or None where it stays empty."""
    return [_field(layout, name, years) if name in layout.positions else None for name in ROW]


def _field(layout: Layout, name: str, years: range | None) -> Field:
    meaning: Callable[[str], int]
    if codes := codes_within(years).get(name):
        meaning = functools.partial(codes.decode, spelled=not layout.has_case)
        complaint = f"is not {codes.expected}, nor unknown"
    else:
        meaning = _person_number if name == "P_ID" else functools.partial(_symbol, {})
        complaint = f"is not a code: the column holds over {_MOST_SYMBOLS:,} different values"
    remembered = functools.lru_cache(_CACHED_SPELLINGS)(meaning)
    return Field(name, layout.positions[name], remembered, complaint)


def _person_number(cell: str) -> int:
    text = canonical(cell)
    return (text.isdecimal() and len(text) <= 2 and int(text)) or UNKNOWN_PERSON


def _symbol(known: dict[str, int], cell: str) -> int:
    """Give two cells one number if they are spellings of one value."""
    number = known.setdefault(canonical(cell), len(known) + 1)
    return number if number <= _MOST_SYMBOLS else INVALID


def case_of(cell: str) -> int | None:
    """Return the number of a C_CASE, or a hash of one that is too long for a key."""
    digits = case_number(cell)
    if not digits:
        return None
    if int(digits) < CASES_A_YEAR:
        return int(digits)
    import xxhash

    return 1 << 62 | xxhash.xxh3_64_intdigest(digits.encode()) >> 2
