"""Combines a team's arrays, item by item, by the rules of a reducer's terms."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pypilot._base.errors import FormatError
from pypilot._format import overflow, parcels
from pypilot._format.array_folds import BuiltInFold, quietly, ufunc_named
from pypilot._format.array_traits import Order, is_simple, order_of, rearranged, unshared
from pypilot._format.arrays import ArrayField
from pypilot._format.combiners import Combiner, described_array
from pypilot._format.fields import Misfit
from pypilot._format.fitting import Array, DType
from pypilot._format.folds import LOGICAL
from pypilot._format.grammar import Term
from pypilot._format.padding import bytes_of
from pypilot._format.parcels import Parcel
from pypilot._format.reduction import check_operator

# From here on, the bytes that splitting saves cost more than its further messages.
SPLIT_SIZE = 64 * 1024
# The head of a parcel whose parts are a `Wrapped`. Any other that has parts has an empty head.
_WRAPPED = b"!"


class ArrayCombiner(Combiner):
    is_repeatable = True

    def __init__(
        self, name: str, dtype: DType, shape: tuple[int, ...], is_scalar: bool, order: Order
    ) -> None:
        count = int(np.prod(shape))
        field = ArrayField(Term(name, "*", "m"), None, dtype.newbyteorder("="), count, False)
        operand = f"one {dtype}" if is_scalar else f"an array of {dtype} with shape {shape}"
        try:
            check_operator(field)
        except Misfit:
            raise FormatError(_unsuited(name, dtype, operand)) from None
        self._fold = BuiltInFold(field, name)
        self.dtype, self.shape, self.count = dtype, shape, count
        self.working: DType = self._fold.empty().dtype
        self.may_wrap = self._fold.may_wrap
        function: Callable[..., Any] = self._fold.ufunc
        if self.working.kind in "fc":
            # A warning, or an error under np.seterr, would come on some members only.
            function = functools.partial(quietly, function)
        super().__init__(function, f'"{name}"', operand)
        self._name, self._is_scalar, self._order = name, is_scalar, order
        self._is_native = self.working == dtype and is_simple(dtype)
        self._needs_no_lifting = self.working == dtype and name not in LOGICAL
        self._is_widened = self.working != dtype and name not in LOGICAL and dtype.kind in "iu"
        # Processors round a complex product differently, so only one member may compute each.
        is_complex_product = name == "*" and dtype.kind == "c"
        self.is_split = count * self.working.itemsize >= SPLIT_SIZE or is_complex_product

    def lift(self, value: Any) -> Array:
        items = np.asarray(value).ravel()
        if self._needs_no_lifting:
            return items
        if self._is_widened:
            return items.astype(self.working)
        return self._fold.lift(
            items.astype(self.dtype.newbyteorder("="), copy=False), borrowed=True
        )

    def size_of(self, lifted: Array) -> int:
        return self.count * self.dtype.itemsize

    def pack(self, total: Any) -> Parcel:
        if type(total) is overflow.Wrapped:
            return _WRAPPED, [bytes_of(array) for array in total]
        return parcels.pack_items(total)

    def unpack(self, parcel: Parcel) -> Any:
        if parcel[1] and parcel[0]:
            items, rough = (np.frombuffer(part, np.uint8) for part in parcel[1])
            return overflow.Wrapped(items.view(self.working), rough.view(np.float64))
        return parcels.view_items(parcel, self.working, (self.count,))

    def combine(self, left: Any, right: Any) -> Any:
        if self.may_wrap:
            return overflow.combined(self._name, self.function, left, right)
        return self.function(left, right)

    def is_safe(self, own: Array, members: int) -> bool:
        """If this holds on every member, `function` cannot wrap."""
        return overflow.stays_in_range(self._name, own, members)

    def lower(self, total: Any) -> Any:
        is_ready = self._is_native and type(total) is not overflow.Wrapped
        return self.shaped(total.copy() if is_ready else self.narrowed(total))

    def narrowed(self, items: Any) -> Array:
        """Return items of the working form as new ones of the members' own dtype."""
        try:
            return (
                self._fold.narrowed(items)
                .astype(self.dtype, copy=not self._is_widened)
                .view(self.dtype)
            )
        except Misfit as problem:
            raise _too_large(self.operator, self.operand, problem) from None

    def shaped(self, items: Array) -> Any:
        if self._order:
            return rearranged(items, self.shape, self._order)
        return items[0] if self._is_scalar else items.reshape(self.shape)


class CheckedCombiner(Combiner):
    """Adds or multiplies what holds an array, such as a masked one, and may hold integers."""

    def __init__(self, name: str, function: Callable[..., Any], label: str, operand: str) -> None:
        super().__init__(functools.partial(overflow.combined, name, function), label, operand)

    def lower(self, total: Any) -> Any:
        result = super().lower(total)
        if isinstance(result, overflow.Wrapped):
            items = result.items
            operand = described_array(items) if hasattr(items, "dtype") else "a DataFrame"
            raise _too_large(self.operator, operand, result.problem())
        return result


_array_combiner = functools.lru_cache(maxsize=256)(ArrayCombiner)


def combiner_for_array(value: Any, name: str) -> Combiner:
    is_scalar, dtype = isinstance(value, np.generic), value.dtype
    if is_scalar or parcels.is_plain_array(value):
        order = order_of(value) if value.ndim > 1 else ()
        if dtype.isbuiltin == 1 or is_simple(dtype):
            return _array_combiner(name, dtype, value.shape, is_scalar, order)
        return ArrayCombiner(name, unshared(dtype), value.shape, is_scalar, order)
    operand = described_array(value)
    if (name, dtype.kind) == ("+", "b"):
        raise FormatError(_unsuited(name, dtype, operand))
    # Pickles keep what else such an array holds: its objects, its mask or its unit.
    if overflow.can_wrap(name, dtype):
        return CheckedCombiner(name, ufunc_named(name), f'"{name}"', operand)
    return Combiner(ufunc_named(name), f'"{name}"', operand)


def _too_large(operator: str, operand: str, problem: object) -> FormatError:
    return FormatError(
        f"the result of {operator} does not fit {operand}: {problem}. Convert it with astype() to "
        "a wider type, to float, or to object, whose integers have any size."
    )


def _unsuited(name: str, dtype: DType, operand: str) -> str:
    advice = "Give a function of two values in its place."
    if dtype.kind == "b":
        advice = 'Use "||" or "&&", or convert it with astype(int) to count.'
    wanted = {"+": "numbers", "*": "numbers", "max": "real numbers", "min": "real numbers"}
    return f"{name} works on {wanted.get(name, 'integers')}, not on {operand}. {advice}"
