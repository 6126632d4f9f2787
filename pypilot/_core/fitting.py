"""Turns a program's values into arrays of a term's dtype, and refuses what would change.

The one change allowed is rounding to a float type.
"""

import math
import numbers
import operator
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pypilot._core.fields import Misfit, shown

Array = NDArray[Any]
DType = np.dtype[Any]


def fit_number(value: Any, dtype: DType) -> Any:
    """Return one value as a NumPy scalar of an integer or float dtype."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.bool_):
        value = int(value)
    if isinstance(value, (np.ndarray, list, tuple)):
        raise Misfit(f"{shown(value)} is not one number; give the term a size, or ^")
    if isinstance(value, np.timedelta64):
        raise Misfit(f"{shown(value)} is not a plain number")
    return _fit_real(value, dtype) if dtype.kind == "f" else _fit_integer(value, dtype)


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
    """Return a C-ordered array of `dtype` in the value's shape, copied only if it must be."""
    if type(value) is np.ndarray and value.dtype == dtype:
        return value if value.flags.c_contiguous else value.copy()
    if exact and isinstance(value, np.ndarray) and value.dtype != dtype:
        raise Misfit(f"the array holds {value.dtype}, and -picheck=3 takes only {dtype}")
    if "numpy.ma" in sys.modules and _has_masked_items(value):
        raise Misfit("the array's mask would be lost; fill it, or send it as %o")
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


def _has_masked_items(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        nested = (item for item in value if isinstance(item, (list, tuple, np.ndarray)))
        return any(map(_has_masked_items, nested))
    return isinstance(value, np.ma.MaskedArray) and b"\1" in np.ma.getmask(value).tobytes()


def _as_array(value: Any, dtype: DType | None = None) -> Array:
    try:
        return np.asarray(value, dtype)
    except (ValueError, TypeError) as problem:
        raise Misfit(f"{shown(value)} does not make a regular array ({problem})") from None


def _fit_numbers(value: Any, source: Array, dtype: DType) -> Array:
    if dtype.kind == "f" and source.dtype.kind in "biuf":
        return _rounded(source, dtype)
    if source.dtype.kind in "biu":
        if not np.can_cast(source.dtype, dtype):
            _fit_integer(int(source.min()), dtype)
            _fit_integer(int(source.max()), dtype)
        return source.astype(dtype, order="C", copy=False)
    if isinstance(value, np.ndarray) and source.dtype.kind != "O":
        wanted = "real numbers" if dtype.kind == "f" else "integers"
        raise Misfit(f"{shown(value)} does not hold {wanted}; convert it, or change the term")
    # NumPy guesses float64 or object for some lists of integers, so each item is judged itself.
    items = _as_array(value, np.dtype(object))
    return np.array([fit_number(item, dtype) for item in items.flat], dtype).reshape(items.shape)


def _rounded(source: Array, dtype: DType) -> Array:
    try:
        with np.errstate(all="ignore", over="raise"):
            return source.astype(dtype, order="C", copy=False)
    except FloatingPointError:
        raise Misfit(f"a value is too large for {dtype}") from None


def _fit_other(source: Array, dtype: DType) -> Array:
    if source.dtype.kind == "O":
        source = _as_array(source.tolist())
    if dtype.kind == "c" and source.dtype.kind in "biufc":
        return _rounded(source, dtype)
    if source.dtype.kind == dtype.kind:
        result = source.astype(dtype, order="C")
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
    result = np.zeros(source.shape, dtype)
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
