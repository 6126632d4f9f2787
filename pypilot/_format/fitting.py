"""Turns a program's values into arrays of a term's dtype, and refuses what would change.

The one change allowed is rounding to a float type.
"""

import math
import numbers
import operator
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pypilot._base.quoting import clipped, shown
from pypilot._format import tensors
from pypilot._format.array_traits import arranged, order_of
from pypilot._format.fields import Misfit

Array = NDArray[Any]
DType = np.dtype[Any]

_MOST_DIMENSIONS = 64
_NEVER_MASKED = (int, float, complex, str, bytes, bytearray, memoryview, range, np.number, Mapping)


def fit_number(value: Any, dtype: DType) -> Any:
    """Return one value as a NumPy scalar of an integer or float dtype."""
    value = _without_tensor(value)
    _refuse_masked_items(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.bool_):
        value = int(value)
    if isinstance(value, (np.ndarray, list, tuple)):
        raise Misfit(f"{shown(value)} is not one number")
    if isinstance(value, np.timedelta64):
        raise Misfit(f"{shown(value)} is not a plain number")
    return _fit_real(value, dtype) if dtype.kind == "f" else _fit_integer(value, dtype)


def _without_tensor(value: Any) -> Any:
    try:
        return tensors.numbers_of(value) if tensors.is_tensor(value) else value
    except tensors.Unreadable as problem:
        raise Misfit(problem) from None


def _fit_integer(value: Any, dtype: DType) -> Any:
    try:
        number = operator.index(value)
    except TypeError:
        raise Misfit(f"{shown(value)} is not an integer") from None
    limits = np.iinfo(dtype)
    if not limits.min <= number <= limits.max:
        raise Misfit(f"{shown(number)} is outside {limits.min} to {limits.max}")
    return dtype.type(number)


def _fit_real(value: Any, dtype: DType) -> Any:
    given: Any = value
    # Decimal is a Number and real, but not registered as Real.
    is_complex = isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real)
    if is_complex or not isinstance(value, numbers.Number):
        raise Misfit(f"{shown(value)} is not a real number")
    try:
        with np.errstate(all="ignore"):
            number = dtype.type(value) if dtype.itemsize <= 8 else _long_double(given)
        if not np.isinf(number) or abs(given) == math.inf:
            return number
    except (OverflowError, ValueError):
        pass
    raise Misfit(f"{shown(value)} is too large for {dtype}")


def _long_double(value: Any) -> Any:
    # NumPy would take a Decimal or a Fraction through a double.
    if isinstance(value, (float, np.generic)):
        return np.longdouble(value)
    if isinstance(value, numbers.Rational):
        return np.longdouble(int(value.numerator)) / np.longdouble(int(value.denominator))
    return np.longdouble(str(value))


def fit_array(value: Any, dtype: DType, exact: bool = False) -> Array:
    """Return an array of `dtype` in the value's shape and order, copied only if it must be."""
    if type(value) is np.ndarray and value.dtype == dtype:
        return value
    value = _without_tensor(value)
    if exact and isinstance(value, np.ndarray) and value.dtype != dtype:
        raise Misfit(f"the array holds {value.dtype}, and -picheck=3 takes only {dtype}")
    if hasattr(value, "__array__") and not isinstance(value, (np.ndarray, np.generic)):
        # It may read a file, so it is asked once.
        value = _as_array(value, convert=np.asanyarray)
    _refuse_masked_items(value)
    if dtype.names:
        return _fit_records(value, dtype)
    if dtype == np.uint8 and isinstance(value, bytes):
        return np.frombuffer(value, dtype)
    source = _as_array(value)
    if source.size == 0:
        return np.empty(source.shape, dtype)
    if dtype.kind in "iuf":
        return _fit_numbers(value, source, dtype)
    return _fit_other(source, dtype)


def _refuse_masked_items(value: Any) -> None:
    if "numpy.ma" in sys.modules and _has_masked_items(value, _MOST_DIMENSIONS):
        raise Misfit("it has a masked item, and the mask would be lost unless it is filled")


def _has_masked_items(value: Any, depth: int) -> bool:
    """Look wherever NumPy would, to make an array of the value."""
    if isinstance(value, _NEVER_MASKED):
        return False
    if depth < 0:
        raise Misfit(f"it is nested more than {_MOST_DIMENSIONS} deep")
    if tensors.is_tensor(value):
        return False
    if hasattr(value, "__array__"):
        array = _as_array(value, convert=np.asanyarray)
        if isinstance(array, np.ma.MaskedArray) and b"\1" in np.ma.getmask(array).tobytes():
            return True
        value = array.ravel().tolist() if array.dtype.hasobject else ()
    elif not (hasattr(type(value), "__len__") and hasattr(type(value), "__getitem__")):
        return False
    if set(map(type, value)) <= {int, float}:
        return False
    return any(_has_masked_items(item, depth - 1) for item in value)


def _as_array(value: Any, dtype: DType | None = None, convert: Any = np.asarray) -> Array:
    try:
        array: Array = convert(value, dtype)
    except (ValueError, TypeError, RuntimeError) as problem:
        raise Misfit(f"{shown(value)} does not make a regular array ({clipped(problem)})") from None
    return array


def _fit_numbers(value: Any, source: Array, dtype: DType) -> Array:
    if dtype.kind == "f" and source.dtype.kind in "biuf":
        return _rounded(source, dtype)
    if source.dtype.kind in "biu":
        if not np.can_cast(source.dtype, dtype):
            _fit_integer(int(source.min()), dtype)
            _fit_integer(int(source.max()), dtype)
        return source.astype(dtype, copy=False)
    if isinstance(value, np.ndarray) and source.dtype.kind != "O":
        wanted = "real numbers" if dtype.kind == "f" else "integers"
        raise Misfit(f"{shown(value)} does not hold {wanted}")
    # NumPy guesses float64 or object for some lists of integers, so each item is judged itself.
    items = _as_array(value, np.dtype(object))
    fitted = np.empty_like(items, dtype)
    fitted.flat[:] = [fit_number(item, dtype) for item in items.flat]
    return fitted


def _rounded(source: Array, dtype: DType) -> Array:
    try:
        with np.errstate(all="ignore", over="raise"):
            return source.astype(dtype, copy=False)
    except FloatingPointError:
        raise Misfit(f"a value is too large for {dtype}") from None


def _fit_other(source: Array, dtype: DType) -> Array:
    if source.dtype.kind == "O":
        source = _as_array(source.tolist())
    if dtype.kind == "c" and source.dtype.kind in "biufc":
        return _rounded(source, dtype)
    if source.dtype.kind == dtype.kind:
        result = source.astype(dtype)
        if result.astype(source.dtype).tobytes() == source.tobytes():
            return result
    raise Misfit(f"values of {source.dtype} cannot be held unchanged in {dtype}")


def _fit_records(value: Any, dtype: DType) -> Array:
    names = dtype.names or ()
    if isinstance(value, (np.ndarray, np.void)):
        source = np.asarray(value)
        if source.dtype.names != names:
            raise Misfit(f"the fields are {source.dtype.names}, not {names}")
    else:
        source = _as_array(value, _with_object_fields(dtype))
    result: Array = arranged(np.zeros(source.shape, dtype), source.shape, order_of(source))
    for name in names:
        try:
            field = fit_array(source[name], dtype[name].base)
            if field.shape != result[name].shape:
                raise Misfit(f"the shape is {field.shape}, not {result[name].shape}")
        except Misfit as problem:
            raise Misfit(f"in field {name!r}, {problem}") from None
        result[name] = field
    return result


def _with_object_fields(dtype: DType) -> DType:
    """Return a like record type that converts nothing, since NumPy truncates without a word."""
    if not dtype.names:
        return np.dtype(object)
    return np.dtype(
        [(name, _with_object_fields(dtype[name].base), dtype[name].shape) for name in dtype.names]
    )
