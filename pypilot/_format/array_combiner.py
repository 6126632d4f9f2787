"""Combines arrays, item by item.

The working form is a flat array, or the bytes of one that fits in an envelope, which cost less.
"""

import contextvars
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pypilot._base.errors import FormatError
from pypilot._format import overflow, version
from pypilot._format.array_traits import Order, is_simple, order_of, rearranged, unshared
from pypilot._format.combiners import (
    LOGICAL,
    Combiner,
    Copying,
    described_array,
    operands_of,
    suits,
    too_large,
)
from pypilot._format.fields import Misfit
from pypilot._format.fitting import Array, DType, fit_array
from pypilot._format.layout import SMALL_LIMIT
from pypilot._format.padding import bytes_of
from pypilot._format.parcels import Parcel, is_plain_array, pack_items
from pypilot._format.raw_bytes import copy_bytes, with_items
from pypilot._format.sums import add, added, adder_for

# From here on, the bytes that splitting saves cost more than its further messages.
SPLIT_SIZE = 64 * 1024
# The head of a parcel whose parts are a `Wrapped`. Any other that has parts has an empty head.
_WRAPPED = b"!"
_UFUNCS: dict[str, np.ufunc] = {
    "+": np.add,
    "*": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "&&": np.logical_and,
    "||": np.logical_or,
    "^^": np.logical_xor,
}
_ndarray, _empty, _Wrapped = np.ndarray, np.empty, overflow.Wrapped
# NumPy keeps its handling of errors in the context. Entering this one is quicker than `errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


def _quietly(ufunc: Callable[..., Any], left: Array, right: Array, out: Any = None) -> Any:
    """A warning, or an error under `np.seterr`, would come on some members only."""
    return _QUIET.copy().run(ufunc, left, right, out=out)


def _working_dtype(name: str, dtype: DType) -> DType:
    if name in LOGICAL or dtype.kind == "b":
        return np.dtype(np.uint8)
    if version.is_first and overflow.can_wrap(name, dtype) and dtype.itemsize < 8:
        return np.dtype(np.int64 if name == "+" else np.float64)
    return np.dtype(dtype.type)


class ArrayCombiner(Combiner):
    def __init__(
        self, name: str, dtype: DType, shape: tuple[int, ...], is_scalar: bool, order: Order
    ) -> None:
        operand = f"one {dtype}" if is_scalar else f"an array of {dtype} with shape {shape}"
        if not suits(name, dtype.kind):
            raise _unsuited(name, dtype, operand)
        self.dtype, self.working = dtype, _working_dtype(name, dtype)
        self.count = math.prod(shape)
        self._is_logical = name in LOGICAL
        # Logical operators work on zeros and ones, so the bitwise functions serve for them too.
        self._name = name[0] if self._is_logical else name
        function: Callable[..., Any] = _UFUNCS[self._name]
        if self.working.kind in "fc":
            function = functools.partial(_quietly, function)
        Combiner.__init__(self, function, f'"{name}"', operand)
        self._shape, self._is_scalar, self._order = shape, is_scalar, order
        self._size = self.count * dtype.itemsize
        self._adder = adder_for(self.working) if name == "+" else 0
        self._is_converted = self._is_logical or self.working != dtype
        # Whether the working form's bytes are the result's.
        self._is_direct = not (self._is_converted or is_scalar or order) and is_simple(dtype)
        self._is_small = bool(self._adder) and self._is_direct and self._size <= SMALL_LIMIT
        self.may_wrap = overflow.can_wrap(name, dtype) and self.working.itemsize == dtype.itemsize
        # Processors round a complex product differently, so only one member may compute each.
        self.is_repeatable = (name, dtype.kind) != ("*", "c")
        self.is_split = self.count * self.working.itemsize >= SPLIT_SIZE or not self.is_repeatable
        # MPI leaves open what max and min do with NaN, and may lack 16-bit floats. MPICH 4.0 and
        # Open MPI 4.1 have compared unsigned numbers as signed. Nor would MPI report a wrap.
        is_unsure = name in ("max", "min") and self.working.kind != "i"
        if not (is_unsure or self.may_wrap or self.working == np.float16):
            self.native_operator = self._name

    @property
    def flat(self) -> "ArrayCombiner":
        """The combiner of a split reduction's stretches."""
        return self

    def lift(self, value: Any) -> Any:
        if self._is_small:
            return with_items(b"", value, SMALL_LIMIT) or value.tobytes()
        items = (value if type(value) is _ndarray else np.asarray(value)).ravel()
        if not self._is_converted:
            return items
        return (items != 0 if self._is_logical else items).astype(self.working)

    def array_of(self, total: Any) -> Any:
        """Return the working form as anything but bytes."""
        return np.frombuffer(total, self.working) if type(total) is bytes else total

    def size_of(self, lifted: Any) -> int:
        return self._size

    def pack(self, total: Any) -> Parcel:
        if type(total) is bytes:
            return total, ()
        if type(total) is _Wrapped:
            return _WRAPPED, [bytes_of(array) for array in total]
        return pack_items(total)

    def unpack(self, parcel: Parcel) -> Any:
        head, parts = parcel
        if not parts:
            return head if self._is_small else np.frombuffer(head, self.working)
        items = _ndarray(self.count, self.working, parts[0])
        return _Wrapped(items, np.frombuffer(parts[1], np.float64)) if head else items

    def combine(self, left: Any, right: Any) -> Any:
        if type(left) is bytes and type(right) is bytes:
            total = added(self._adder, left, right)
            if total is not None:
                return total
        return self._combined(left, right, _empty(self.count, self.working))

    def absorb(self, left: Any, right: Any) -> Any:
        if type(right) is _ndarray and right.flags.writeable:
            return self._combined(left, right, right)
        return self.combine(left, right)

    def _combined(self, left: Any, right: Any, total: Array) -> Any:
        has_wrapped = type(left) is _Wrapped or type(right) is _Wrapped
        if not has_wrapped and add(self._adder, left, right, total):
            return total
        left, right = self.array_of(left), self.array_of(right)
        if self.may_wrap:
            return overflow.combined(self._name, self.function, left, right, out=total)
        return self.function(left, right, out=total)

    def is_safe(self, own: Array, members: int) -> bool:
        """If this holds on every member, `function` cannot wrap."""
        return overflow.stays_in_range(self._name, own, members)

    def identity(self) -> Array:
        if self._name in ("max", "min"):
            limits = np.iinfo(self.working)
            item = limits.min if self._name == "max" else limits.max
            return np.full(self.count, item, self.working)
        zeros = np.zeros(self.count, self.working)
        # Adding -0.0 changes no float, not even -0.0.
        return ~zeros if self._name == "&" else zeros + 1 if self._name == "*" else -zeros

    def finish(self, total: Any) -> Any:
        if type(total) is bytes:
            result = _empty(self._shape, self.dtype)
            copy_bytes(result, total)
            return result
        if self._is_direct and type(total) is _ndarray:
            return self.shaped(total)
        return self.shaped(self._narrowed(total))

    def lower(self, total: Any) -> Any:
        # Only what `combine` has made owns its memory.
        is_shared = type(total) is _ndarray and total.base is not None
        return Combiner.lower(self, total.copy() if is_shared else total)

    def lower_into(self, total: Any, out: Any) -> Any:
        is_direct = self._is_direct and type(total) is not _Wrapped
        if is_direct and type(out) is _ndarray and out.flags.c_contiguous:
            copy_bytes(out, total)
            return out
        return Combiner.lower_into(self, total, out)

    def narrowed(self, items: Array) -> Any:
        """Return a stretch of the working form in the members' dtype, or raise `FormatError`."""
        try:
            return self._narrowed(items)
        except Misfit as problem:
            raise too_large(self.operator, problem) from None

    def _narrowed(self, items: Any) -> Any:
        if type(items) is _Wrapped:
            raise Misfit(items.problem())
        if self.dtype.kind in "iu" and items.dtype.itemsize > self.dtype.itemsize:
            # NaN is an overflow times zero.
            whole = np.nan_to_num(items).clip(-(2**53), 2**53).astype(np.int64)
            items = fit_array(whole, self.dtype.newbyteorder("="))
        return items.astype(self.dtype, copy=False).view(self.dtype)

    def shaped(self, items: Array) -> Any:
        if self._order:
            return rearranged(items, self._shape, self._order)
        if self._is_scalar:
            return items[0]
        return items if len(self._shape) == 1 else items.reshape(self._shape)


class CheckedCombiner(Combiner):
    """Adds or multiplies what holds an array, such as a masked one, and may hold integers."""

    def __init__(self, name: str, function: Callable[..., Any], label: str, operand: str) -> None:
        Combiner.__init__(
            self, functools.partial(overflow.combined, name, function), label, operand
        )

    def finish(self, total: Any) -> Any:
        if isinstance(total, _Wrapped):
            raise Misfit(total.problem())
        return total


known_combiner = functools.lru_cache(maxsize=256)(ArrayCombiner)


def combiner_for_array(value: Any, name: str) -> Combiner:
    dtype = value.dtype
    is_scalar = type(value) is not _ndarray and isinstance(value, np.generic)
    if is_scalar or is_plain_array(value):
        shape = value.shape
        order = order_of(value) if len(shape) > 1 else ()
        if dtype.isbuiltin == 1 or is_simple(dtype):
            return known_combiner(name, dtype, shape, is_scalar, order)
        return ArrayCombiner(name, unshared(dtype), shape, is_scalar, order)
    operand = described_array(value)
    if (name, dtype.kind) == ("+", "b"):
        raise _unsuited(name, dtype, operand)
    # Pickles keep what else such an array holds: its objects, its mask or its unit.
    if overflow.can_wrap(name, dtype):
        return Copying(CheckedCombiner(name, _UFUNCS[name], f'"{name}"', operand))
    return Copying(Combiner(_UFUNCS[name], f'"{name}"', operand))


def _unsuited(name: str, dtype: DType, operand: str) -> FormatError:
    advice = "Give a function of two values in its place."
    if dtype.kind == "b":
        advice = 'Use "||" or "&&", or convert it with astype(int) to count.'
    return FormatError(f"{name} works on {operands_of(name)}, not on {operand}. {advice}")
