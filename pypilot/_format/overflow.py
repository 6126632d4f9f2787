"""Finds the sums and products of integer arrays that do not fit their dtype.

NumPy's result is right except for a multiple of the dtype's range. Once an item has wrapped round,
the same result in floats is kept beside it. Wrapping moves an item by the whole range or more, and
rounding by far less, so the two agree just where the item is exact. A result that has left the
range only on the way is therefore no error.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pypilot._format.sums import magnitude_bound


class Wrapped(NamedTuple):
    """A result in which some item has wrapped round."""

    items: Any
    rough: Any

    def problem(self) -> str:
        if _is_table(self.items):
            return "an item is outside the range of its column's integers"
        dtype = _dtype_of(self.items)
        limits = np.iinfo(dtype)
        return f"an item of {dtype} is outside {limits.min} to {limits.max}"


def can_wrap(name: str, dtype: Any) -> bool:
    return name in ("+", "*") and isinstance(dtype, np.dtype) and dtype.kind in "iu"


def stays_in_range(name: str, array: Any, count: int) -> bool:
    """Return whether `count` arrays, none with larger items, are sure to combine safely."""
    items = np.asarray(array)
    limit = 1 << 8 * items.itemsize - (items.dtype.kind == "i")
    for measure in (magnitude_bound, _largest_magnitude):
        largest = measure(items)
        if (largest * count if name == "+" else largest**count) < limit:
            return True
    return False


def _largest_magnitude(items: Any) -> int:
    return max(-int(items.min(initial=0)), int(items.max(initial=0)))


def combined(name: str, function: Callable[..., Any], left: Any, right: Any, **options: Any) -> Any:
    """Return left ∘ right, as a `Wrapped` if it has. `options` are for where it cannot."""
    if _is_small(name, left) and _is_small(name, right):
        return function(left, right, **options)
    # Integers inside another kind of object are not judged here, so NumPy's warning stays.
    with np.errstate(all="ignore" if hasattr(_items(left), "astype") else None):
        items = function(_items(left), _items(right))
        dtypes = map(_plain, items.dtypes) if _is_table(items) else [_dtype_of(items)]
        if not any(can_wrap(name, dtype) for dtype in dtypes):
            return items
        return judged(items, function(_rough(left), _rough(right)))


def judged(items: Any, rough: Any) -> Any:
    # A masked item does not count. Nor does NaN, which is an overflow times zero.
    if _is_table(items):
        limits = [_half_range(_plain(dtype)) for dtype in items.dtypes]
        wrong = abs(rough.to_numpy() - _rough(items).to_numpy()) > limits
    else:
        wrong = abs(rough - items) > _half_range(_dtype_of(items))
    return Wrapped(items, rough) if wrong.sum() else items


def _half_range(dtype: Any) -> float:
    return np.iinfo(dtype).max / 2 if can_wrap("+", dtype) else np.inf


def _is_table(value: Any) -> bool:
    return hasattr(value, "iloc") and value.ndim == 2


def _dtype_of(value: Any) -> Any:
    return _plain(getattr(value, "dtype", None))


def _plain(dtype: Any) -> Any:
    """pandas has dtypes of its own, for numbers that may be missing."""
    return getattr(dtype, "numpy_dtype", dtype)


def _is_small(name: str, array: Any) -> bool:
    is_array = isinstance(array, np.ndarray)
    return is_array and can_wrap(name, array.dtype) and stays_in_range(name, array, 2)


def _items(value: Any) -> Any:
    return value.items if isinstance(value, Wrapped) else value


def _rough(value: Any) -> Any:
    if isinstance(value, Wrapped):
        return value.rough
    if _is_table(value):
        # The other columns keep their places, so that the labels align as those of the items do.
        is_whole = np.array([dtype.kind in "iub" for dtype in value.dtypes], bool)
        floats = np.zeros(value.shape)
        floats[:, is_whole] = value.iloc[:, is_whole].to_numpy(float, na_value=np.nan)
        return type(value)(floats, value.index, value.columns)
    return value.astype(float) if hasattr(value, "astype") else np.asarray(value, float)
