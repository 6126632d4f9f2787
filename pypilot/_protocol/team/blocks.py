"""Where each member's block lies in a grid, and which of its faces go to which neighbour.

Blocks are numbered in C's order. Halos are filled one axis after another, and each face takes in
the halo that the earlier axes have filled. So the corners arrive with no message of their own.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

Region = tuple[slice, ...]


class Faces(NamedTuple):
    """One axis's part of an exchange. The lists have an entry for each side with a neighbour."""

    neighbours: list[int]
    sent: list[Region]
    filled: list[Region]
    shape: tuple[int, ...]


def best_cuts(shape: Sequence[int], size: int, halo: int) -> tuple[int, ...]:
    """Return the number of blocks along each axis, for which the least area is cut.

    Cuts that leave a block too thin, or empty, come last. Among equals the first axes are cut,
    since their faces lie together in memory.
    """

    def rank(cuts: tuple[int, ...]) -> tuple[object, ...]:
        thinnest = thinnest_block(shape, cuts)
        faces = [math.prod([*shape[:axis], *shape[axis + 1 :]]) for axis in range(len(shape))]
        area = sum((count - 1) * face for count, face in zip(cuts, faces, strict=True))
        return -min(thinnest, max(halo, 1)), area, [-count for count in cuts]

    return min(_factorings(size, len(shape)), key=rank)


def thinnest_block(shape: Sequence[int], cuts: Sequence[int]) -> int:
    return min(length // count for length, count in zip(shape, cuts, strict=True))


def _factorings(number: int, count: int) -> Iterator[tuple[int, ...]]:
    if count == 1:
        yield (number,)
        return
    for first in range(1, number + 1):
        if number % first == 0:
            yield from ((first, *rest) for rest in _factorings(number // first, count - 1))


class Blocks:
    def __init__(
        self, shape: tuple[int, ...], cuts: tuple[int, ...], halo: int, periodic: tuple[bool, ...]
    ) -> None:
        self._shape = shape
        self._cuts = cuts
        self._halo = halo
        self._periodic = periodic
        self._strides = [math.prod(cuts[axis + 1 :]) for axis in range(len(cuts))]

    def _position(self, index: int, axis: int) -> int:
        return index // self._strides[axis] % self._cuts[axis]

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
        for axis in range(len(self._shape) if self._halo else 0):
            beside = itertools.product(found, [axis], (-1, 1))
            found |= {near for way in beside if (near := self._neighbour(*way)) is not None}
        return found - {index}

    def faces(self, index: int) -> list[Faces]:
        halo = self._halo
        lengths = [part.stop - part.start for part in self.region(index)]
        known = [slice(halo, halo + length) for length in lengths]
        all_faces = []
        for axis, length in enumerate(lengths if halo else ()):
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


class Halo:
    """What an exchange needs to know, worked out once for a dtype."""

    def __init__(self, all_faces: Sequence[Faces], dtype: Any) -> None:
        self.dtype = dtype
        self.size = sum(math.prod(it.shape) * dtype.itemsize * len(it.sent) for it in all_faces)
        # Compiled code takes a plain tuple apart much sooner than a named one.
        self.axes: list[tuple[Any, ...]] = [tuple(faces) for faces in all_faces]
