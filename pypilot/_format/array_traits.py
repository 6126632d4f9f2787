"""What an array has beside its shape and items: its memory order, and a dtype that may change."""

from typing import Any

from pypilot._format import version

# The axes, from the one that varies slowest in memory. It is empty for C's order.
Order = tuple[int, ...]


def order_of(array: Any) -> Order:
    """A view with gaps has the order of the array that it was cut from."""
    if array.flags.c_contiguous or version.is_first:
        return ()
    steps = [abs(step) for step in array.strides]
    long = [steps[axis] for axis, side in enumerate(array.shape) if side > 1]
    # An array that repeats its items, as a broadcast one does, has no order.
    if 0 in long or long == sorted(long, reverse=True):
        return ()
    return tuple(sorted(range(array.ndim), key=lambda axis: -steps[axis]))


def in_order(array: Any, order: Order) -> Any:
    """Return the view whose C order goes through the array in the given order."""
    return array.transpose(order) if order else array


def arranged(items: Any, shape: tuple[int, ...], order: Order) -> Any:
    """Return a view of contiguous items as the array in which they lie in the given order."""
    if not order:
        return items.reshape(shape)
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return items.reshape([shape[axis] for axis in order]).transpose(inverse)


def rearranged(items: Any, shape: tuple[int, ...], order: Order) -> Any:
    """As `arranged`, for items that are in C's order. For any other, it copies them."""
    array = items.reshape(shape)
    return arranged(array.transpose(order).ravel(), shape, order) if order else array


def is_simple(dtype: Any) -> bool:
    """Return whether the dtype may be shared, and may be the key of a cache.

    A program can rename a record's fields in place, and `==` ignores metadata.
    """
    return dtype.names is None and dtype.metadata is None


def unshared(dtype: Any) -> Any:
    # This changes no byte order, but copies the dtype and those of its fields.
    return dtype if is_simple(dtype) else dtype.newbyteorder("|")
