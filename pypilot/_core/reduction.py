"""The reduce operators.

A contribution is lifted to a working form in which combining is safe, and the result is lowered
to the term's type once, at the hub. So a sum that leaves its range only on the way is no error.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pypilot._core.arrays import ArrayField
from pypilot._core.fields import Field, Misfit, shown
from pypilot._core.fitting import Array, DType, fit_array

_LOGICAL = ("&&", "||", "^^")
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
_PLAIN: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    # NaN is unequal to itself, and wins.
    "max": lambda left, right: left if left >= right or left != left else right,
    "min": lambda left, right: left if left <= right or left != left else right,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
# What NumPy's sums and items usually are, and the Python type that holds each unchanged.
_HELD_EXACTLY: dict[type, type] = {np.float64: float, np.int64: int}


def _check_operator(field: Field) -> None:
    name = field.term.operator
    if name == "mop":
        return
    if name in ("+", "*"):
        kinds, wanted = "iufc", "numbers"
    elif name in ("max", "min"):
        kinds, wanted = "iuf", "real numbers"
    else:
        kinds, wanted = "biu", "integers"
    suits = isinstance(field, ArrayField) and field.dtype.kind in kinds
    if field.term.type == "c" or (field.term.type == "b" and name not in ("&", "|", "^")):
        suits = False
    if not suits:
        raise Misfit(f"{name} works on {wanted}, not on {field.describe()}; mop takes any type")


class Fold:
    """Combines the contributions to one term."""

    def lift(self, value: Any, *, borrowed: bool) -> Any:
        """Return the working form. A borrowed value is the caller's, and must not change."""
        raise NotImplementedError

    def combine(self, left: Any, right: Any) -> Any:
        """Return left ∘ right. `right` was received, so it may be overwritten."""
        raise NotImplementedError

    def lower(self, result: Any, *, borrowed: bool) -> Any:
        raise NotImplementedError

    @property
    def native_operator(self) -> str | None:
        """The operator's name, if every MPI computes it as `combine` does."""
        return None

    def empty(self) -> Array:
        """Return room for one contribution in its working form."""
        raise NotImplementedError

    def identity(self) -> Array:
        raise NotImplementedError


class _ObjectFold(Fold):
    def __init__(self, field: Field) -> None:
        assert field.function
        self._function = field.function

    def lift(self, value: Any, *, borrowed: bool) -> Any:
        return value

    def combine(self, left: Any, right: Any) -> Any:
        return self._function(left, right)

    def lower(self, result: Any, *, borrowed: bool) -> Any:
        return result


class _FunctionFold(Fold):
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


class _BuiltInFold(Fold):
    def __init__(self, field: ArrayField) -> None:
        name = str(field.term.operator)
        self._field = field
        self._logical = name in _LOGICAL
        self._name = name[0] if self._logical else name
        self._working = self._working_dtype(field.dtype)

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
            combined: Array = _UFUNCS[self._name](left, right, out=right)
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
            raise Misfit(f"{problem}; use a wider type") from None

    @property
    def native_operator(self) -> str | None:
        # MPI leaves open what max and min do with NaN, and may lack 16-bit floats. MPICH 4.0
        # and Open MPI 4.1 have compared unsigned numbers as signed.
        if self._name in ("max", "min") and self._working.kind != "i":
            return None
        return None if self._working == np.float16 else self._name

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


class _NumberFold(Fold):
    """One integer or double, in plain Python, which is several times as quick as in NumPy."""

    def __init__(self, field: ArrayField) -> None:
        name = str(field.term.operator)
        self._field = field
        self._logical = name in _LOGICAL
        self._function = _PLAIN[name[0] if self._logical else name]
        self._type = float if field.dtype.kind == "f" else int
        self._range = None
        if self._type is int:
            limits = np.iinfo(field.dtype)
            self._range = range(limits.min, limits.max + 1)

    def lift(self, value: Any, *, borrowed: bool) -> Any:
        if type(value) in _HELD_EXACTLY:
            value = _HELD_EXACTLY[type(value)](value)
        if type(value) is not self._type or (self._range and value not in self._range):
            value = self._field.fit(value).item()
        return int(value != 0) if self._logical else value

    def combine(self, left: Any, right: Any) -> Any:
        return self._function(left, right)

    def lower(self, result: Any, *, borrowed: bool) -> Any:
        if self._range is None or result in self._range:
            return result
        if self._field.dtype.itemsize == 8:
            return (result - self._range.start) % 2**64 + self._range.start
        limits = f"{self._range.start} to {self._range.stop - 1}"
        raise Misfit(f"{shown(result)} is outside {limits}; use a wider type")


def quick_fold_for(field: Field) -> Fold | None:
    """Return a fold for the hub alone to use, if there is a quicker one than `fold_for` gives."""
    if not isinstance(field, ArrayField) or field.function or not field.is_scalar:
        return None
    return _NumberFold(field) if field.term.type not in ("f", "Lf", "m") else None


def fold_for(field: Field) -> Fold:
    _check_operator(field)
    if not isinstance(field, ArrayField):
        return _ObjectFold(field)
    return _FunctionFold(field) if field.function else _BuiltInFold(field)
