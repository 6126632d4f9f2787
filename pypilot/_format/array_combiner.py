"""Combines a team's arrays, item by item, by the rules of a reducer's terms."""

import functools
from typing import Any

import numpy as np

from pypilot._base.errors import FormatError
from pypilot._format import parcels
from pypilot._format.array_folds import BuiltInFold, ufunc_named
from pypilot._format.arrays import ArrayField
from pypilot._format.combiners import Combiner, described_array
from pypilot._format.fields import Misfit
from pypilot._format.fitting import Array, DType
from pypilot._format.folds import LOGICAL
from pypilot._format.grammar import Term
from pypilot._format.parcels import Parcel
from pypilot._format.reduction import check_operator

# From here on, the bytes that splitting saves cost more than its further messages.
SPLIT_SIZE = 64 * 1024


class ArrayCombiner(Combiner):
    is_repeatable = True

    def __init__(self, name: str, dtype: DType, shape: tuple[int, ...], is_scalar: bool) -> None:
        count = int(np.prod(shape))
        field = ArrayField(Term(name, "*", "m"), None, dtype.newbyteorder("="), count, False)
        operand = f"one {dtype}" if is_scalar else f"an array of {dtype} with shape {shape}"
        try:
            check_operator(field)
        except Misfit:
            raise FormatError(_unsuited(name, dtype, operand)) from None
        self._fold = BuiltInFold(field)
        self.dtype, self.shape, self.count = dtype, shape, count
        self.working: DType = self._fold.empty().dtype
        function = self._fold.ufunc
        if self.working.kind in "fc":
            # A warning, or an error under np.seterr, would come on some members only.
            function = np.errstate(all="ignore")(function)
        super().__init__(function, f'"{name}"', operand)
        self._is_scalar = is_scalar
        self._needs_no_lifting = self.working == dtype and name not in LOGICAL
        # Processors round a complex product differently, so only one member may compute each.
        is_complex_product = name == "*" and dtype.kind == "c"
        self.is_split = count * self.working.itemsize >= SPLIT_SIZE or is_complex_product

    def lift(self, value: Any) -> Array:
        items = np.asarray(value).ravel()
        if self._needs_no_lifting:
            return items
        return self._fold.lift(
            items.astype(self.dtype.newbyteorder("="), copy=False), borrowed=True
        )

    def size_of(self, lifted: Array) -> int:
        return self.count * self.dtype.itemsize

    def pack(self, total: Array) -> Parcel:
        return parcels.pack_items(total)

    def unpack(self, parcel: Parcel) -> Any:
        return parcels.view_items(parcel, self.working, (self.count,))

    def combine(self, left: Array, right: Array, out: Array | None = None) -> Any:
        return self.function(left, right, out=out)

    def lower(self, total: Array) -> Any:
        return self.shaped(total.copy() if self.working == self.dtype else self.narrowed(total))

    def narrowed(self, items: Array) -> Array:
        """Return items of the working form as new ones of the members' own dtype."""
        try:
            narrow: Array = self._fold.lower(items, borrowed=False)
        except Misfit as problem:
            raise FormatError(
                f"the result of {self.operator} does not fit {self.operand}: {problem}."
            ) from None
        return narrow.astype(self.dtype, copy=False)

    def shaped(self, items: Array) -> Any:
        return items[0] if self._is_scalar else items.reshape(self.shape)


_array_combiner = functools.lru_cache(maxsize=256)(ArrayCombiner)


def combiner_for_array(value: Any, name: str) -> Combiner:
    is_scalar = isinstance(value, np.generic)
    if is_scalar or parcels.is_plain_array(value):
        return _array_combiner(name, value.dtype, value.shape, is_scalar)
    operand = described_array(value)
    if (name, value.dtype.kind) == ("+", "b"):
        raise FormatError(_unsuited(name, value.dtype, operand))
    # Pickles keep what else such an array holds: its objects, its mask or its unit.
    return Combiner(ufunc_named(name, value.dtype), f'"{name}"', operand)


def _unsuited(name: str, dtype: DType, operand: str) -> str:
    advice = "Give a function of two values in its place."
    if dtype.kind == "b":
        advice = 'Use "||" or "&&", or convert it with astype(int) to count.'
    wanted = {"+": "numbers", "*": "numbers", "max": "real numbers", "min": "real numbers"}
    return f"{name} works on {wanted.get(name, 'integers')}, not on {operand}. {advice}"
