"""The folds whose working form is an array, which can travel between the members of a meeting."""

import contextvars
from collections.abc import Callable
from typing import Any

import numpy as np

from pypilot._format import overflow
from pypilot._format.arrays import ArrayField
from pypilot._format.fields import Field, Misfit
from pypilot._format.fitting import Array, DType, fit_array
from pypilot._format.folds import LOGICAL, Fold, ObjectFold, use_a_wider_type
from pypilot._format.magnitudes import magnitude_bound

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


# NumPy keeps its handling of errors in the context. Entering this one is quicker than `errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


def quietly(ufunc: Callable[..., Any], left: Array, right: Array, out: Any = None) -> Any:
    return _QUIET.copy().run(ufunc, left, right, out=out)


def ufunc_named(name: str) -> np.ufunc:
    logical = {"&&": np.logical_and, "||": np.logical_or, "^^": np.logical_xor}
    return logical[name] if name in logical else _UFUNCS[name]


class CheckedObjectFold(ObjectFold):
    """A library's sum or product of objects, which may be arrays of integers."""

    def __init__(self, field: Field, name: str) -> None:
        super().__init__(field)
        self._name = name

    def combine(self, left: Any, right: Any) -> Any:
        return overflow.combined(self._name, self._function, left, right)

    def lower(self, result: Any, *, borrowed: bool) -> Any:
        if isinstance(result, overflow.Wrapped):
            raise Misfit(f"{result.problem()}; reduce floats, or Python's own integers")
        return result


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
    def __init__(self, field: ArrayField, name: str) -> None:
        self._field = field
        self._logical = name in LOGICAL
        self._name = name[0] if self._logical else name
        self._working = self._working_dtype(field.dtype)
        # Narrower integers have been widened, and so cannot wrap.
        self.may_wrap = overflow.can_wrap(name, field.dtype) and self._working == field.dtype
        self.ufunc = _UFUNCS[self._name]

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

    def combine(self, left: Any, right: Any) -> Any:
        if self.may_wrap:
            return overflow.combined(self._name, self.ufunc, left, right, out=right)
        return quietly(self.ufunc, left, right, right)

    def lower(self, result: Any, *, borrowed: bool) -> Any:
        try:
            items = self.narrowed(result.copy() if borrowed else result)
        except Misfit as problem:
            advice = use_a_wider_type(self._field, 8 * self._field.dtype.itemsize)
            raise Misfit(f"{problem}; {advice}") from None
        return self._field.present(items)

    def narrowed(self, result: Any) -> Array:
        """Return the working form in the term's dtype, or raise `Misfit`."""
        if isinstance(result, overflow.Wrapped):
            raise Misfit(result.problem())
        dtype = self._field.dtype
        if dtype.kind in "iu" and result.dtype.kind == "f":
            # NaN is an overflow times zero.
            result = np.nan_to_num(result).clip(-(2.0**53), 2.0**53).astype(np.int64)
        if dtype.kind == "b":
            result = result != 0
        # Sums and products of unsigned items are never negative.
        is_widened = dtype.kind in "iu" and result.dtype != dtype and self._name in ("+", "*")
        if is_widened and magnitude_bound(result) < 1 << 8 * dtype.itemsize - (dtype.kind == "i"):
            result = result.astype(dtype)
        return fit_array(result, dtype)

    @property
    def native_operator(self) -> str | None:
        # MPI leaves open what max and min do with NaN, and may lack 16-bit floats. MPICH 4.0
        # and Open MPI 4.1 have compared unsigned numbers as signed.
        if self._name in ("max", "min") and self._working.kind != "i":
            return None
        # Nor would MPI say that a sum has wrapped.
        return None if self.may_wrap or self._working == np.float16 else self._name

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
