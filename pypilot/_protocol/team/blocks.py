"""Where each member's block lies in a grid, and which of its faces go to which neighbour.

Blocks are numbered in C's order. Halos are filled one axis after another, and each face takes in
the halo that the earlier axes have filled. So the corners arrive with no message of their own.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Region = tuple[slice, ...]


class Faces(NamedTuple):
    """One axis's part of an exchange. The lists have an entry for each side with a neighbour."""

    neighbours: list[int]
    sent: list[Region]
    filled: list[Region]
    shape: tuple[int, ...]


def best_cuts(
    shape: Sequence[int], size: int, halo: Sequence[int], parts: Sequence[int | None]
) -> tuple[int, ...] | None:
    """Return the number of blocks along each axis that needs the least halo, if any has the parts.

    Cuts that leave a block too thin, or empty, come last. Among equals the first axes are cut,
    since their faces lie together in memory.
    """
    faces = [math.prod([*shape[:axis], *shape[axis + 1 :]]) for axis in range(len(shape))]
    weights = halo if any(halo) else [1] * len(shape)

    def rank(cuts: tuple[int, ...]) -> tuple[object, ...]:
        sides = [(length // cuts[axis], halo[axis]) for axis, length in enumerate(shape)]
        is_refused = any(side < width for side, width in sides)
        lack = max(0, *(max(width, 1) - side for side, width in sides))
        cells = sum((count - 1) * faces[axis] * weights[axis] for axis, count in enumerate(cuts))
        return is_refused, lack, cells, [-count for count in cuts]

    allowed = [
        cuts
        for cuts in _factorings(size, len(shape))
        if all(wanted in (None, count) for wanted, count in zip(parts, cuts, strict=True))
    ]
    return min(allowed, key=rank, default=None)


def _factorings(number: int, count: int) -> Iterator[tuple[int, ...]]:
    if count == 1:
        yield (number,)
        return
    for first in range(1, number + 1):
        if number % first == 0:
            yield from ((first, *rest) for rest in _factorings(number // first, count - 1))


class Blocks:
    def __init__(
        self,
        shape: tuple[int, ...],
        cuts: tuple[int, ...],
        halo: tuple[int, ...],
        periodic: tuple[bool, ...],
    ) -> None:
        self._shape = shape
        self._cuts = cuts
        self._halo = halo
        self._periodic = periodic
        self._strides = [math.prod(cuts[axis + 1 :]) for axis in range(len(cuts))]

    def _position(self, index: int, axis: int) -> int:
        return index // self._strides[axis] % self._cuts[axis]

    def coords(self, index: int) -> tuple[int, ...]:
        return tuple(self._position(index, axis) for axis in range(len(self._cuts)))

    def region(self, index: int) -> Region:
        """Return where a block lies in the whole. The longer blocks of an axis come first."""
        region = []
        for axis, length in enumerate(self._shape):
            least, longer = divmod(length, self._cuts[axis])
            at = self._position(index, axis)
            start = at * least + min(at, longer)
            region.append(slice(start, start + least + (at < longer)))
        return tuple(region)

    def _neighbour(self, index: int, axis: int, step: int) -> int | None:
        at, count = self._position(index, axis), self._cuts[axis]
        if not (self._periodic[axis] or 0 <= at + step < count):
            return None
        return index + ((at + step) % count - at) * self._strides[axis]

    def surrounding(self, index: int) -> set[int]:
        """Return the other blocks from which the halo is filled, those at its corners included."""
        found = {index}
        for axis, halo in enumerate(self._halo):
            beside = itertools.product(found, [axis], (-1, 1) if halo else ())
            found |= {near for way in beside if (near := self._neighbour(*way)) is not None}
        return found - {index}

    def faces(self, index: int) -> list[Faces]:
        lengths = [part.stop - part.start for part in self.region(index)]
        known = [slice(halo, halo + lengths[axis]) for axis, halo in enumerate(self._halo)]
        all_faces = []
        for axis, length in enumerate(lengths):
            if not (halo := self._halo[axis]):
                continue
            low, high = (self._neighbour(index, axis, step) for step in (-1, 1))
            sides = [(low, halo, 0), (high, length, length + halo)]
            if low == high:
                # That one neighbour also sends its low face first, which is the high halo here.
                sides = [(low, halo, length + halo), (high, length, 0)]
            shape = tuple(part.stop - part.start for part in _layer(known, axis, 0, halo))
            faces = Faces([], [], [], shape)
            for neighbour, sent_from, filled_from in sides:
                if neighbour is not None:
                    faces.neighbours.append(neighbour)
                    faces.sent.append(_layer(known, axis, sent_from, halo))
                    faces.filled.append(_layer(known, axis, filled_from, halo))
            if faces.neighbours:
                all_faces.append(faces)
            known[axis] = slice(
                halo if low is None else 0, length + halo * (1 if high is None else 2)
            )
        return all_faces


def _layer(region: Sequence[slice], axis: int, start: int, width: int) -> Region:
    return (*region[:axis], slice(start, start + width), *region[axis + 1 :])
