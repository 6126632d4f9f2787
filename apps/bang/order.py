"""Tells, from what was noted while loading, which sources need a second look.

The published files need none. `second_look` does the rest.
"""

import itertools
from array import array
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pypilot_apps.common.errors import InputError
from pypilot_apps.common.shares import Piece
from pypilot_apps.common.sources import Source

from .fields import YEARS

# So many runs out of place, among so many in a row, are no accident. Shuffling the real rows puts
# over half out of place.
_DENSE = ((30, 100), (100, 1000))
# Two files may agree by chance in fewer records of a year.
_FEWEST_COPIED = 20


class Order(NamedTuple):
    """What was seen of one piece. `Tabulator` and `Records.add_checksums` explain the fields."""

    piece: Piece
    has_case: bool
    runs: int
    suspects: "array[int]"
    ranges: "array[int]"
    ascending: bool
    counts: Counter[int]
    sums: Counter[int]


def by_source(orders: Sequence[Order]) -> dict[Source, list[Order]]:
    ordered = sorted(orders, key=lambda order: (order.piece.source.number, order.piece.start))
    groups = itertools.groupby(ordered, lambda order: order.piece.source)
    return {source: list(group) for source, group in groups}


def dense_stretch(runs: Sequence[int]) -> tuple[int, int] | None:
    """Of ascending numbers of runs, return the indexes of the ends of a dense stretch."""
    for count, among in _DENSE:
        for first in range(len(runs) - count + 1):
            if runs[first + count - 1] - runs[first] < among:
                return first, first + count - 1
    return None


def often_suspect(pieces: Sequence[Order]) -> bool:
    runs: list[int] = []
    before = 0
    for order in pieces:
        runs += map(before.__add__, order.suspects)
        before += order.runs
    return dense_stretch(runs) is not None


def cases_ascend(orders: Sequence[Order]) -> bool:
    """Whether the pieces can be put in an order in which each run's key is above the last."""
    spans = sorted((order.ranges[0], order.ranges[-1]) for order in orders if order.ranges)
    apart = all(high < low for (_, high), (low, _) in itertools.pairwise(spans))
    return apart and all(order.ascending for order in orders)


def refuse_copies(orders: Sequence[Order]) -> None:
    """Refuse two sources with the same records of a year, where C_CASE cannot show the overlap."""
    seen: dict[tuple[int, int, int], Order] = {}
    for source, pieces in by_source(orders).items():
        for year in sorted({year for order in pieces for year in order.counts if year in YEARS}):
            count = sum(order.counts[year] for order in pieces)
            total = sum(order.sums[year] for order in pieces)
            first = seen.setdefault((year, count, total), pieces[0])
            by_case = first.has_case and pieces[0].has_case
            if first is not pieces[0] and count >= _FEWEST_COPIED and not by_case:
                raise InputError(
                    f"this overlaps {first.piece.source}: both hold the same {count} records of "
                    f"{year}. Leave one out, or give --allow-copies to count both",
                    source,
                )
