"""Turns the values of a team's call into bytes, and back. No format describes them.

A parcel is a short head, which travels in an envelope, and any large parts, which travel from where
they lie. A head begins with a letter for the kind of value:

    d   a float, in 8 bytes
    i   an integer from 0 to 2**63 - 1, in 8 bytes
    t   text, in UTF-8
    a   an array: the length of its label (2 bytes), the label, and the items unless they are a part
        The label is a pickle of the dtype, the shape and the memory order, unless that is C's.
    o   a pickle, whose large buffers are the parts
    l   a list of items, which holds other parcels' heads

After a capital T, O or L, what would follow the letter is the first part.
"""

import functools
import pickle
import struct
import sys
from collections.abc import Sequence
from typing import Any

from pypilot._base.errors import FormatError
from pypilot._format import copied_classes, version
from pypilot._format.array_traits import Order, arranged, in_order, is_simple, order_of
from pypilot._format.fields import Uncopied, unpicklable
from pypilot._format.layout import SMALL_LIMIT, Part
from pypilot._format.padding import as_sent, bytes_of, may_be_padded
from pypilot._format.raw_bytes import (
    Item,
    copy_bytes,
    count_in,
    cut,
    fill_items,
    items_in,
    joined,
    joined_items,
    packed_count,
    utf8_of,
    with_items,
)
from pypilot._format.reused import reused_buffer
from pypilot._format.tensors import is_tensor, pickled_with

Parcel = tuple[bytes, Sequence[Part]]
NOTHING: Parcel = (b"", ())

_FLOAT = struct.Struct("=cd")
_ARRAY, _A_FLOAT, _INTEGER, _TEXT, _LONG_TEXT, _PICKLE, _LONG_PICKLE, _LIST = b"aditToOl"
_INTEGER_LIMIT = 2**63
_LONGEST_LABEL = 512
# A list that holds the longest head still travels in an envelope.
_LONGEST_LIST = SMALL_LIMIT + 2 * _LONGEST_LABEL
_MOST_KNOWN = 256
_pack_float, _unpack_float = _FLOAT.pack, _FLOAT.unpack
_dumps, _loads, _modules = pickle.dumps, pickle.loads, sys.modules
# NumPy's, once an array has been seen. Until then it may not be loaded.
_ndarray: Any = None
_empty: Any = None
# By shape, the dtype of the last array in C's order, and its head up to the items.
_openings: dict[tuple[int, ...], tuple[Any, bytes]] = {}
# By label, the shape, the dtype and the order.
_outlines: dict[bytes, tuple[Any, ...]] = {}


def is_plain_array(value: Any) -> bool:
    """Return whether the value is an array that its shape, dtype and bytes describe in full."""
    kind = type(value)
    if kind is not _ndarray:
        numpy = _modules.get("numpy")
        if numpy is None or (kind is not numpy.ndarray and kind is not numpy.memmap):
            return False
    return not value.dtype.hasobject and value.itemsize > 0


def pack(value: Any) -> Parcel:
    """The parts may share the value's memory. Raises `FormatError` if it cannot be pickled."""
    kind = type(value)
    if kind is float:
        return _pack_float(b"d", value), ()
    if kind is int and 0 <= value < _INTEGER_LIMIT and not version.is_first:
        return joined(b"i", packed_count(value), b""), ()
    if kind is str and not version.is_first:
        text = utf8_of(value)
        return (joined(b"t", text, b""), ()) if len(text) <= SMALL_LIMIT else (b"T", [text])
    if kind is _ndarray and (known := _openings.get(value.shape)) and known[0] is value.dtype:
        if (head := with_items(known[1], value, SMALL_LIMIT)) is not None:
            return head, ()
        if value.flags.c_contiguous:
            return known[1], [value.ravel().view("u1")]
    if is_plain_array(value):
        dtype, order = value.dtype, () if value.flags.c_contiguous else order_of(value)
        describe = _known_opening if dtype.isbuiltin == 1 or is_simple(dtype) else _opening
        if opening := describe(dtype, value.shape, order):
            if describe is _known_opening and not order and not may_be_padded(dtype):
                _remember(_openings, value.shape, (dtype, opening))
            items, parts = pack_items(value.transpose(order) if order else value)
            return opening + items, parts
        value = as_sent(value)
    buffers = Uncopied()
    try:
        pickled = pickled_with(value, buffers)
    except Exception:
        buffers.clear()
        pickled = _pickled_in_task(value)
    return (b"o" + pickled, buffers) if len(pickled) <= SMALL_LIMIT else (b"O", [pickled, *buffers])


def _pickled_in_task(value: Any) -> bytes:
    try:
        return copied_classes.dumps(value)
    except Exception as problem:
        raise FormatError(f"{unpicklable(value, problem)}, so it cannot be sent.") from problem


def pack_list(items: list[Item]) -> Parcel:
    if version.is_first:
        return pack(items)
    head = joined_items(b"l", items)
    return (head, ()) if len(head) <= _LONGEST_LIST else (b"L", [cut(head, 1, len(head))])


def unpack(parcel: Parcel) -> Any:
    """Return the value, which takes over the memory of the parts."""
    head, parts = parcel
    kind = head[0]
    if kind == _ARRAY:
        shape, dtype, order = _outline_of(head)
        if parts:
            array = _ndarray(shape, dtype, parts[0])
        else:
            array = _empty(shape, dtype)
            fill_items(array, head, _label_end(head))
        return arranged(array, shape, order) if order else array
    if kind == _A_FLOAT:
        return _unpack_float(head)[1]
    if kind == _LIST:
        return items_in(head, 1)
    if kind == _INTEGER:
        return count_in(cut(head, 1, len(head)))
    if kind in (_TEXT, _LONG_TEXT):
        return str(parts[0] if parts else cut(head, 1, len(head)), "utf-8", "surrogatepass")
    if kind == _PICKLE:
        pickled = cut(head, 1, len(head))
        return _loads(pickled, buffers=parts) if parts else _loads(pickled)
    if kind == _LONG_PICKLE:
        return _loads(parts[0], buffers=parts[1:])
    return items_in(bytes(parts[0]), 0)


def parts_within(out: Any, head: bytes, is_large: bool) -> list[Part] | None:
    """Receive an array straight into `out`: copy a small one, and return the parts of a large one.

    Return None, and leave `out` as it is, unless it has the array's shape, dtype and order.
    """
    if head[0] != _ARRAY or (type(out) is not _ndarray and is_tensor(out)):
        return None
    shape, dtype, order = _outline_of(head)
    if out.shape != shape or (out.dtype is not dtype and out.dtype != dtype):
        return None
    view = in_order(out, order) if order else out
    if not view.flags.c_contiguous:
        return None
    if is_large:
        return [view.ravel().view("u1")]
    fill_items(view, head, _label_end(head))
    return []


def size_of(parcel: Parcel) -> int:
    """Return the bytes of data."""
    head, parts = parcel
    size = len(head) - (_label_end(head) if head and head[0] == _ARRAY else 1)
    for part in parts:
        size += len(part)
    return size


def announcement_of(parcel: Parcel) -> bytes:
    """Return what tells of a parcel whose parts are to follow."""
    head, lengths = parcel[0], lengths_of(parcel[1])
    if version.is_first:
        return _dumps((head, lengths))
    return joined_items(b"", [(0, 0, head, lengths)])


def announced(announcement: bytes) -> Parcel:
    """Return the parcel, with an empty buffer for each part."""
    told = _loads(announcement) if version.is_first else items_in(announcement, 0)[0]
    return told[-2], buffers_of(told[-1])


def copied(parcel: Parcel) -> Parcel:
    """Return the parcel as another member would get it, in memory of its own."""
    head, parts = parcel
    # Text cannot change, and is only read.
    if not parts or head == b"T":
        return parcel
    buffers = buffers_of(lengths_of(parts))
    for index, buffer in enumerate(buffers):
        copy_bytes(buffer, parts[index])
    return head, buffers


def lengths_of(parts: Sequence[Part]) -> list[int]:
    return [len(part) for part in parts]


def buffers_of(lengths: Sequence[int]) -> list[Part]:
    return [reused_buffer(length) for length in lengths]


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


def _outline_of(head: bytes) -> tuple[Any, ...]:
    label = cut(head, 3, _label_end(head))
    outline = _outlines.get(label)
    if outline is None:
        import numpy as np

        named, shape, *order = _loads(label)
        outline = shape, np.dtype(named), order[0] if order else ()
        _note_numpy()
        # Results may not share any other dtype, so each has its own from the pickle.
        if is_simple(outline[1]):
            _remember(_outlines, label, outline)
    return outline


def _remember(known: dict[Any, Any], key: Any, value: Any) -> None:
    _note_numpy()
    if len(known) >= _MOST_KNOWN:
        known.clear()
    known[key] = value


def _note_numpy() -> None:
    global _ndarray, _empty
    _ndarray, _empty = _modules["numpy"].ndarray, _modules["numpy"].empty
