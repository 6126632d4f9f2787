"""Fills a block's halo from its neighbours, at once or in the background."""

import math
from collections.abc import Generator, Sequence
from typing import Any

from pypilot._format.layout import SMALL_LIMIT
from pypilot._format.padding import may_be_padded
from pypilot._format.parcels import Parcel, pack_items, view_items
from pypilot._format.raw_bytes import fill_items, with_items
from pypilot._protocol.team.blocks import Faces, Region
from pypilot._protocol.team.member import Member
from pypilot._protocol.team.signature import Signature


class Halo:
    """What an exchange needs to know, worked out once for a dtype and the further axes."""

    def __init__(self, all_faces: Sequence[Faces], dtype: Any, further: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.has_no_padding = not may_be_padded(dtype)
        self.size = 0
        # Compiled code takes a plain tuple apart much sooner than a named one.
        self.axes: list[tuple[Any, ...]] = []
        for neighbours, sent, filled, sides in all_faces:
            shape = (*sides, *further)
            size = math.prod(shape) * dtype.itemsize
            self.size += size * len(sent)
            self.axes.append((neighbours, sent, filled, shape, size > SMALL_LIMIT))


def exchange(member: Member, signature: Signature, array: Any, halo: Halo) -> None:
    member.begin(signature, halo.size)
    for neighbours, sent, filled, shape, is_large in halo.axes:
        faces = [_packed(array[region], halo) for region in sent]
        targets = [array[region] for region in filled]
        # Nothing is left to copy of a large face that can come straight into its place.
        lands = is_large and neighbours[0] != member.index and targets[0].flags.c_contiguous
        if neighbours[0] != member.index:
            buffers = [target.ravel().view("u1") for target in targets] if lands else None
            faces = member.swap_with_all(neighbours, faces, buffers)
        for side in range(0 if lands else len(targets)):
            target, face = targets[side], faces[side]
            if not is_large and target.flags.c_contiguous:
                fill_items(target, face[0], 0)
            else:
                target[...] = view_items(face, halo.dtype, shape)
    member.end()


def _packed(face: Any, halo: Halo) -> Parcel:
    items = with_items(b"", face, SMALL_LIMIT) if halo.has_no_padding else None
    return pack_items(face) if items is None else (items, ())


def rounds_of_exchange(
    index: int, array: Any, halo: Halo
) -> Generator[tuple[list[int], list[Parcel]], list[Parcel], list[tuple[Region, Any]]]:
    """Yield each axis's swaps, and return the halo's parts. Only the first step reads the array."""
    # The first axis's faces are copied as they are yielded.
    is_yielded = bool(halo.axes) and halo.axes[0][0][0] != index
    outgoing = [
        [array[region] if is_yielded and not axis else array[region].copy() for region in faces[1]]
        for axis, faces in enumerate(halo.axes)
    ]
    arrived: list[tuple[Region, Any]] = []
    for (neighbours, sent, filled, shape, _), faces in zip(halo.axes, outgoing, strict=True):
        for region, face in zip(sent, faces, strict=True):
            for source, items in arrived:
                _copy_overlap(region, face, source, items)
        if neighbours[0] != index:
            parcels = yield neighbours, [_packed(face, halo) for face in faces]
            faces = [view_items(parcel, halo.dtype, shape) for parcel in parcels]
        arrived += zip(filled, faces, strict=True)
    return arrived


def _copy_overlap(region: Region, face: Any, source: Region, items: Any) -> None:
    """Bring a face's corners up to date with a part of the halo that has come."""
    into, out_of = [], []
    for mine, theirs in zip(region, source, strict=True):
        start, stop = max(mine.start, theirs.start), min(mine.stop, theirs.stop)
        if start >= stop:
            return
        into.append(slice(start - mine.start, stop - mine.start))
        out_of.append(slice(start - theirs.start, stop - theirs.start))
    face[tuple(into)] = items[tuple(out_of)]
