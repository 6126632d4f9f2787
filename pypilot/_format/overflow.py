"""Finds the sums and products of integer arrays that do not fit their dtype.

NumPy's result is right except for a multiple of the dtype's range. Once an item has wrapped round,
the same result in floats is kept beside it. Wrapping moves an item by the whole range or more, and
rounding by far less, so the two agree just where the item is exact. A result that has left the
range only on the way is therefore no error.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Wrapped(NamedTuple):
    """A result in which some item has wrapped round."""

    items: Any
    rough: Any

    def problem(self) -> str:
        limits = np.iinfo(self.items.dtype)
        return f"an item is outside {limits.min} to {limits.max}"


def can_wrap(name: str, dtype: Any) -> bool:
    return name in ("+", "*") and isinstance(dtype, np.dtype) and dtype.kind in "iu"


def stays_in_range(name: str, array: Any, count: int) -> bool:
    """Return whether `count` arrays, none with larger items, are sure to combine safely."""
    items = np.asarray(array)
    largest = max(-int(items.min(initial=0)), int(items.max(initial=0)))
    worst: int = largest * count if name == "+" else largest**count
    return worst < 1 << 8 * items.itemsize - (items.dtype.kind == "i")


def combined(name: str, function: Callable[..., Any], left: Any, right: Any, **options: Any) -> Any:
    """Return left ∘ right, as a `Wrapped` if it has. `options` are for where it cannot."""
    if all(isinstance(side, np.ndarray) and _is_small(name, side) for side in (left, right)):
        return function(left, right, **options)
    with np.errstate(all="ignore"):
        items = function(_items(left), _items(right))
        if not can_wrap(name, getattr(items, "dtype", None)):
            return items
        return judged(items, function(_rough(left), _rough(right)))


def judged(items: Any, rough: Any) -> Any:
    # A masked item does not count. Nor does NaN, which is an overflow times zero.
    wrong = abs(rough - items) > np.iinfo(items.dtype).max / 2
    return Wrapped(items, rough) if wrong.sum() else items


def _is_small(name: str, array: Any) -> bool:
    return can_wrap(name, array.dtype) and stays_in_range(name, array, 2)


def _items(value: Any) -> Any:
    return value.items if isinstance(value, Wrapped) else value


def _rough(value: Any) -> Any:
    if isinstance(value, Wrapped):
        return value.rough
    return value.astype(np.float64) if hasattr(value, "astype") else value
