# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Decoded records, and the rule that says where a collision starts.

This module, `tables` and `tallies` are compiled, with the types in their `.pxd` files. They give
places in a row as numbers, because only those become constants in C.
"""

from array import array
from collections import Counter
from typing import TypeAlias

from .fields import COLLISION_COLUMNS, VEHICLE_COLUMNS

# A record's codes. The gaps let the collision's columns be compared as three 64-bit words, and the
# vehicle's as one.
#   0 C_YEAR   1 C_MNTH   2 C_WDAY   5 C_VEHS   7 C_RCFG
#   12 V_ID   14 V_YEAR   16 P_ID   17 P_SEX   18 P_ISEV
ROW = (*COLLISION_COLUMNS, *VEHICLE_COLUMNS, "", "P_ID", "P_SEX", "P_ISEV", "")
# Enough to hide the cost of a call, and few enough for a batch to stay in the cache.
MOST_RECORDS = 4096
# A key is a year followed by 15 digits of the case, and fits in 64 bits.
CASES_A_YEAR = 10**15

Identity: TypeAlias = tuple[int, int, int, int]


class Records:
    """Consecutive records of one source."""

    def __init__(self, count: int, codes: "array[int]", cases: "array[int] | None") -> None:
        self.count = count
        self.codes = codes  # row after row, and perhaps some spare ones
        self.cases = cases
        self.starts = bytearray(count)  # whether each record starts a collision

    def __len__(self) -> int:
        return self.count

    def mark_starts(self, before: Identity | None) -> Identity:
        """Fill in `starts`, given the identity of the record before, and return the last one's."""
        count, codes, starts = self.count, self.codes, self.starts
        a, b, c, vehicle = before or (0, 0, 0, 0)
        if self.cases is not None:
            cases = self.cases
            for row in range(count):
                year, case = codes[20 * row], cases[row]
                starts[row] = (year != a) | (case != b)
                a, b = year, case
        else:
            words = memoryview(self.codes).cast("B").cast("Q")
            for row in range(count):
                at = 5 * row
                differs = (words[at] ^ a) | (words[at + 1] ^ b) | (words[at + 2] ^ c)
                # Neighbouring collisions can agree in every field; a new first vehicle shows it.
                new_first = (codes[20 * row + 12] == 1) & (words[at + 3] != vehicle)
                a, b, c, vehicle = words[at], words[at + 1], words[at + 2], words[at + 3]
                starts[row] = (differs != 0) | new_first
        return a, b, c, vehicle

    def add_checksums(self, counts: Counter[int], sums: Counter[int]) -> None:
        """Add each year's records, and a sum over them that is the same in every layout."""
        codes = self.codes
        row = 0
        while row < self.count:
            year, first, total = codes[20 * row], row, 0
            while row < self.count and codes[20 * row] == year:
                at = 20 * row
                mix = codes[at + 14] if codes[at + 14] >= 1000 else 0
                mix = (mix * 13 + (codes[at + 1] & 255)) * 8 + (codes[at + 2] & 255)
                mix = (mix * 100 + (codes[at + 5] & 255)) * 14 + (codes[at + 7] & 255)
                total += (mix * 3 + (codes[at + 17] & 255)) * 4 + (codes[at + 18] & 255)
                row += 1
            counts[year] += row - first
            sums[year] += total
