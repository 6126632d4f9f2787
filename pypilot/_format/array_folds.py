"""The folds whose working form is an array, which can travel between the members of a meeting."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pypilot._format.arrays import ArrayField
from pypilot._format.fields import Misfit
from pypilot._format.fitting import Array, DType, fit_array
from pypilot._format.folds import LOGICAL, PLAIN_OPERATORS, Fold, use_a_wider_type, warn_of_wrapping

# Logical operators work on zeros and ones, so the bitwise functions serve for them too.
_UFUNCS: dict[str, np.ufunc] = {
    "+": np.add,
    "*": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
}


def ufunc_named(name: str, dtype: DType) -> Callable[..., Any]:
    """Return the function that combines two arrays of the dtype, and says if they wrap."""
    if _may_wrap(name, dtype):
        return functools.partial(_watched, name)
    logical = {"&&": np.logical_and, "||": np.logical_or, "^^": np.logical_xor}
    return logical[name] if name in logical else _UFUNCS[name]


def _may_wrap(name: str, dtype: DType) -> bool:
    return name in ("+", "*") and dtype.kind in "iu"


def _watched(name: str, left: Array, right: Array, out: Array | None = None) -> Any:
    ufunc, most = _UFUNCS[name], np.iinfo(left.dtype).max
    if PLAIN_OPERATORS[name](_magnitude(left), _magnitude(right)) <= most:
        return ufunc(left, right, out=out)
    rough = ufunc(left, right, dtype=np.float64)
    result = ufunc(left, right, out=out)
    # Wrapping moves an item by the whole range or more, and rounding by far less.
    if np.any(abs(rough - result) > most / 2):
        warn_of_wrapping(name, left.dtype.name)
    return result


def _magnitude(array: Array) -> int:
    items = np.asarray(array)
    return max(-int(items.min(initial=0)), int(items.max(initial=0)))


class FunctionFold(Fold):
    def __init__(self, field: ArrayField) -> None:
        assert field.function
        self._field = field
        self._function = field.function

    def lift(self, value: Any, *, borrowed: bool) -> Array:
        array = self._field.fit(value)
        return array.copy() if borrowed else array

    def combine(self, left: Array, right: Array) -> Array:
        present = self._field.present
        return self._field.fit(self._function(present(left), present(right)))

    def lower(self, result: Array, *, borrowed: bool) -> Any:
        return self._field.present(result)

    def empty(self) -> Array:
        return np.empty(self._field.count or 0, self._field.dtype)


class BuiltInFold(Fold):
    def __init__(self, field: ArrayField) -> None:
        name = str(field.term.operator)
        self._field = field
        self._logical = name in LOGICAL
        self._name = name[0] if self._logical else name
        self._working = self._working_dtype(field.dtype)
        # Narrower integers have been widened, and so cannot wrap.
        self._may_wrap = _may_wrap(name, field.dtype) and self._working == field.dtype
        self.ufunc = ufunc_named(name, field.dtype) if self._may_wrap else _UFUNCS[self._name]

    def _working_dtype(self, dtype: DType) -> DType:
        if self._logical or dtype.kind == "b":
            return np.dtype(np.uint8)
        if dtype.kind in "iu" and dtype.itemsize < 8 and self._name in ("+", "*"):
            # float64 holds any product that fits 32 bits exactly, and cannot wrap.
            return np.dtype(np.int64 if self._name == "+" else np.float64)
        return dtype

    def lift(self, value: Any, *, borrowed: bool) -> Array:
        array = self._field.fit(value)
        if self._logical:
            array = array != 0
        # Arrays of bytes are decoded as `bytes`, which `combine` could not overwrite.
        return array.astype(self._working, copy=not (borrowed or array.flags.writeable))

    def combine(self, left: Array, right: Array) -> Array:
        with np.errstate(all="ignore"):
            combined: Array = self.ufunc(left, right, out=right)
        return combined

    def lower(self, result: Array, *, borrowed: bool) -> Any:
        dtype = self._field.dtype
        if borrowed:
            result = result.copy()
        if dtype.kind in "iu" and result.dtype.kind == "f":
            # NaN is an overflow times zero.
            result = np.nan_to_num(result).clip(-(2.0**53), 2.0**53).astype(np.int64)
        if dtype.kind == "b":
            result = result != 0
        try:
            return self._field.present(fit_array(result, dtype))
        except Misfit as problem:
            raise Misfit(f"{problem}; {use_a_wider_type(self._field)}") from None

    @property
    def native_operator(self) -> str | None:
        # MPI leaves open what max and min do with NaN, and may lack 16-bit floats. MPICH 4.0
        # and Open MPI 4.1 have compared unsigned numbers as signed.
        if self._name in ("max", "min") and self._working.kind != "i":
            return None
        # Nor would MPI say that a sum has wrapped.
        return None if self._may_wrap or self._working == np.float16 else self._name

    def empty(self) -> Array:
        return np.empty(self._field.count or 0, self._working)

    def identity(self) -> Array:
        like = self.empty()
        if self._name in ("max", "min"):
            limits = np.iinfo(like.dtype)
            return np.full_like(like, limits.min if self._name == "max" else limits.max)
        if self._name == "&":
            return ~np.zeros_like(like)
        # Adding -0.0 changes no float, not even -0.0.
        return np.ones_like(like) if self._name == "*" else -np.zeros_like(like)
