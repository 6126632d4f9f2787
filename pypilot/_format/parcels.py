"""Turns the values of a team's call into bytes, and back. No format describes them.

A parcel is a short head, which travels in an envelope, and any large parts, which travel from where
they lie. A head begins with a letter for the kind of value:

    d   a float, in 8 bytes
    a   an array: the length of its label (2 bytes), the label, and the items unless they are a part
        The label is a pickle of the dtype, the shape and the memory order, unless that is C's.
    o   a pickle, whose large buffers are the parts
    O   the same, with the pickle as the first part
"""

import functools
import pickle
import struct
import sys
from collections.abc import Sequence
from typing import Any

from pypilot._base.errors import FormatError
from pypilot._format.array_traits import Order, arranged, is_simple, order_of, unshared
from pypilot._format.fields import Outline, Uncopied, unpicklable
from pypilot._format.layout import SMALL_LIMIT, Part
from pypilot._format.padding import as_sent, bytes_of
from pypilot._format.rooms import reused_room

Parcel = tuple[bytes, Sequence[Part]]
NOTHING: Parcel = (b"", ())

_FLOAT = struct.Struct("=cd")
_LONGEST_LABEL = 512
_pack_float, _unpack_float = _FLOAT.pack, _FLOAT.unpack
_dumps, _loads, _modules = pickle.dumps, pickle.loads, sys.modules


def is_plain_array(value: Any) -> bool:
    """Return whether the value is an array that its shape, dtype and bytes describe in full."""
    numpy = _modules.get("numpy")
    if numpy is None or (type(value) is not numpy.ndarray and type(value) is not numpy.memmap):
        return False
    return not value.dtype.hasobject and value.itemsize > 0


def pack(value: Any) -> Parcel:
    """The parts may share the value's memory. Raises `FormatError` if it cannot be pickled."""
    if type(value) is float:
        return _pack_float(b"d", value), ()
    if is_plain_array(value):
        dtype, order = value.dtype, () if value.flags.c_contiguous else order_of(value)
        describe = _known_opening if dtype.isbuiltin == 1 or is_simple(dtype) else _opening
        if opening := describe(dtype, value.shape, order):
            items, parts = pack_items(value.transpose(order) if order else value)
            return opening + items, parts
        value = as_sent(value)
    buffers = Uncopied()
    try:
        pickled = _dumps(value, 5, buffer_callback=buffers)
    except Exception as problem:
        raise FormatError(f"{unpicklable(value, problem)}, so it cannot be sent.") from problem
    return (b"o" + pickled, buffers) if len(pickled) <= SMALL_LIMIT else (b"O", [pickled, *buffers])


def unpack(parcel: Parcel) -> Any:
    """Return the value, which takes over the memory of the parts."""
    head, parts = parcel
    kind = head[:1]
    if kind == b"d":
        return _unpack_float(head)[1]
    if kind == b"o":
        return _loads(head[1:], buffers=parts)
    if kind == b"O":
        return _loads(parts[0], buffers=parts[1:])
    end = _label_end(head)
    outline, is_shareable = _label(head[3:end])
    shape, dtype, order = outline[0], outline[1], outline[2]
    if not is_shareable:
        dtype = unshared(dtype)
    array = view_items((head[end:], parts), dtype, shape)
    if not parts:
        array = array.copy()
    return arranged(array, shape, order) if order else array


def size_of(parcel: Parcel) -> int:
    """Return the bytes of data."""
    head, parts = parcel
    opening = _label_end(head) if head[:1] == b"a" else 1
    return len(head) - opening + (sum(lengths_of(parts)) if parts else 0)


def outline_of(head: bytes) -> Outline | None:
    """Return None unless the head is an array's."""
    return _label(head[3 : _label_end(head)])[0] if head[:1] == b"a" else None


def copied(parcel: Parcel) -> Parcel:
    """Return the parcel as another member would get it, in memory of its own."""
    head, parts = parcel
    if not parts:
        return parcel
    rooms = rooms_of(lengths_of(parts))
    for room, part in zip(rooms, parts, strict=True):
        memoryview(room)[:] = part
    return head, rooms


def lengths_of(parts: Sequence[Part]) -> list[int]:
    return [len(part) for part in parts]


def rooms_of(lengths: Sequence[int]) -> list[Part]:
    return [reused_room(length) for length in lengths]


def pack_items(array: Any) -> Parcel:
    """Pack an array for a member that knows its dtype and shape."""
    array = as_sent(array)
    return (array.tobytes(), ()) if array.nbytes <= SMALL_LIMIT else (b"", [bytes_of(array)])


def view_items(parcel: Parcel, dtype: Any, shape: tuple[int, ...]) -> Any:
    """Return the array of `pack_items`. A small one is read-only."""
    head, parts = parcel
    return _modules["numpy"].ndarray(shape, dtype, parts[0] if parts else head)


def _label_end(head: bytes) -> int:
    return 3 + 256 * head[1] + head[2]


def _opening(dtype: Any, shape: tuple[int, ...], order: Order) -> bytes:
    named = dtype.str if dtype.kind in "biufc" and is_simple(dtype) else dtype
    try:
        label = pickle.dumps((named, shape, order) if order else (named, shape))
    except Exception:
        # Its metadata may hold anything. The pickle of the whole array will name the problem.
        return b""
    return b"a" + len(label).to_bytes(2) + label if len(label) <= _LONGEST_LABEL else b""


_known_opening = functools.lru_cache(maxsize=256)(_opening)


@functools.lru_cache(maxsize=256)
def _label(label: bytes) -> tuple[Outline, bool]:
    """Return the outline, and whether results may share its dtype."""
    import numpy as np

    named, shape, *order = pickle.loads(label)
    dtype = np.dtype(named)
    return Outline(shape, dtype, *order), is_simple(dtype)
