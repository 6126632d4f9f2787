"""Divides sources among processes, so that every line belongs to exactly one."""

import heapq
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pypilot_apps.common.sources import Source
from pypilot_apps.common.unpack import reading

# A packed byte costs about as much time as this many plain ones.
_PACKED_WEIGHT = 5
_LINE_END = re.compile(rb"\r\n?|\n")
_SCAN_BYTES = 1 << 16


class Piece(NamedTuple):
    """Bytes `start` to `stop` of a splittable source, or with no `stop` the whole of any source."""

    source: Source
    start: int = 0
    stop: int | None = None

    @property
    def size(self) -> int:
        return (self.source.size if self.stop is None else self.stop) - self.start

    def __str__(self) -> str:
        if self.size == self.source.size:
            return str(self.source)
        return f"{self.source} (bytes {self.start} to {self.stop})"


def line_start(source: Source, offset: int) -> int:
    """Return the first offset from `offset` on at which a line starts, or the source's size."""
    if offset <= 0:
        return 0
    with reading(source), open(source.path, "rb") as file:
        for position in range(offset - 1, source.size, _SCAN_BYTES):
            file.seek(position)
            # One byte more shows whether a last CR has its LF.
            found = _LINE_END.search(file.read(_SCAN_BYTES + 1))
            if found and found.start() < _SCAN_BYTES:
                return min(position + found.end(), source.size)
    return source.size


def divide(
    sources: Sequence[Source], processes: int, align: Callable[[Source, int], int] | None = None
) -> list[list[Piece]]:
    """Return each process's pieces, in input order, with about equal work in every share.

    Packed files go whole, largest first, to whoever has least; ranges of plain files then
    level the shares. Pipes go to MAIN. Cuts fall at line starts. Where records span lines,
    `align(source, line_offset)` moves a cut on to where a record starts, or to `source.size`.
    """
    shares: list[list[Piece]] = [[] for _ in range(processes)]
    shares[0] += [Piece(source) for source in sources if source.piped]
    packed = [source for source in sources if not source.splittable and not source.piped]
    least_loaded = [(0, index) for index in range(processes)]
    for source in sorted(packed, key=lambda source: -source.size):
        load, index = least_loaded[0]
        shares[index].append(Piece(source))
        heapq.heapreplace(least_loaded, (load + source.size * _PACKED_WEIGHT, index))

    plain = [source for source in sources if source.splittable]
    loads = [load for load, _ in sorted(least_loaded, key=lambda entry: entry[1])]
    ends = list(itertools.accumulate(_top_ups(loads, sum(source.size for source in plain))))
    index = passed = 0
    for source in plain:
        start = 0
        while ends[index] < passed + source.size:
            if ends[index] > passed + start:
                cut = line_start(source, ends[index] - passed)
                if align and cut < source.size:
                    cut = align(source, cut)
                if cut >= source.size:
                    break
                shares[index].append(Piece(source, start, cut))
                start = cut
            index += 1
        shares[index].append(Piece(source, start, source.size))
        passed += source.size
    return [sorted(share, key=lambda piece: piece.source.number) for share in shares]


def _top_ups(loads: list[int], amount: int) -> list[int]:
    """Spread at least `amount` over `loads` so that the highest ends as low as it can."""
    sums = itertools.accumulate(sorted(loads))
    level = min(-(-(amount + below) // count) for count, below in enumerate(sums, 1))
    return [max(level - load, 0) for load in loads]
