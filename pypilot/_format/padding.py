"""An array as bytes, and its padding: the tail of a long double, and gaps between fields.

Padding holds anything, so a replay would take equal values for different ones. Clearing it costs a
copy, which only a process that is recorded or replayed pays.
"""

import functools
import sys
from typing import Any

from pypilot._format.array_traits import arranged, in_order, order_of
from pypilot._format.layout import Part

# The long double of x86 fills only this many of its bytes. Those of other machines have no padding.
_X86_BYTES = 10
_X86_DIGITS = 63

_is_cleared = False


def clear_padding_from_now() -> None:
    global _is_cleared
    _is_cleared = True


def may_be_padded(dtype: Any) -> bool:
    return dtype.char in "gGV"


def bytes_of(array: Any) -> Part:
    """Return the items in C's order, copied only if they do not lie so."""
    return array.ravel().view("u1")


def bytes_to_send(array: Any) -> Part:
    return bytes_of(as_sent(array))


def as_sent(array: Any) -> Any:
    """Return the array, or a copy with zeros in its padding."""
    return without_padding(array) if _is_cleared else array


def without_padding(array: Any) -> Any:
    if not may_be_padded(array.dtype) or (mask := _mask(array.dtype)).all():
        return array
    order = order_of(array)
    items = bytes_of(in_order(array, order)).reshape(-1, array.itemsize) & mask
    return arranged(items.view(array.dtype), array.shape, order)


@functools.lru_cache(maxsize=64)
def _mask(dtype: Any) -> Any:
    """Return the bytes of one item, with all bits set in those that hold a value."""
    np = sys.modules["numpy"]
    if dtype.shape:
        return np.tile(_mask(dtype.base), int(np.prod(dtype.shape)))
    # A number may have named parts too, and still has a value in all its bytes.
    is_record = dtype.kind == "V" and dtype.names
    mask = np.full(dtype.itemsize, 0 if is_record else 255, "u1")
    if is_record:
        for kind, offset, *_ in dtype.fields.values():
            mask[offset : offset + kind.itemsize] |= _mask(kind)
    elif dtype.char in "gG" and np.finfo(np.longdouble).nmant == _X86_DIGITS:
        numbers = mask.reshape(-1, np.dtype(np.longdouble).itemsize)
        (numbers if dtype.isnative else numbers[:, ::-1])[:, _X86_BYTES:] = 0
    return mask
