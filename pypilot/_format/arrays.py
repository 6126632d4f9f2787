"""The terms that need NumPy: flat arrays, arrays that carry their shape, and rare scalars."""

from __future__ import annotations

import functools
import math
import operator
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pypilot._base.quoting import clipped, shown
from pypilot._format import version
from pypilot._format.array_traits import (
    Order,
    arranged,
    in_order,
    is_simple,
    order_of,
    rearranged,
    unshared,
)
from pypilot._format.fields import Field, Misfit, Outline
from pypilot._format.fitting import Array, DType, fit_array, fit_number
from pypilot._format.grammar import Term
from pypilot._format.layout import Part
from pypilot._format.padding import bytes_to_send

_DTYPES: dict[str, DType] = {
    "c": np.dtype("u1"),
    "b": np.dtype("u1"),
    "hhu": np.dtype("u1"),
    "hd": np.dtype("i2"),
    "hu": np.dtype("u2"),
    "d": np.dtype("i4"),
    "u": np.dtype("u4"),
    "ld": np.dtype("i8"),
    "lu": np.dtype("u8"),
    "f": np.dtype("f4"),
    "lf": np.dtype("f8"),
    "Lf": np.dtype(np.longdouble),
}
# Unless the items follow in C's order, the top byte of side i holds the top bit and `order[i]`.
_ORDERED, _SIDE_BITS = 1 << 63, 56


def array_from(part: Part, dtype: DType) -> Array:
    if isinstance(part, np.ndarray):
        return part.view(dtype)
    return np.frombuffer(part, dtype).copy()


class ArrayField(Field):
    """A scalar, or a flat array whose length both ends know."""

    def __init__(
        self,
        term: Term,
        function: Callable[[Any, Any], Any] | None,
        dtype: DType,
        count: int | None,
        exact: bool,
    ) -> None:
        super().__init__(term, function)
        self.dtype = dtype
        self.kind = dtype.kind
        self.count = count
        self.is_scalar = term.size is None
        self.is_array = not self.is_scalar
        self.is_bytes = term.type in ("b", "c")
        self._exact = exact
        self._is_simple = is_simple(dtype)
        if not self.is_scalar and not self.is_bytes and term.type not in ("m", "Lf"):
            self.form = "flat"
        size = "^" if count is None else count if count > 1 else None
        if count == 1 and self.is_array and term.type == "f" and not version.is_first:
            # One float has more bytes than an array of one, so the two do not match.
            size = 1
        self.canonical = str(Term(term.operator, size, term.type))  # type: ignore[arg-type]
        if term.type == "m":
            self.canonical += f"[{_layout(dtype)}]"

    def encode(self, value: Any, parts: list[Part]) -> int:
        array = self.fit(value)
        parts.append(bytes_to_send(array))
        return array.nbytes

    def decode(self, parts: Iterator[Part]) -> Any:
        return self.present(array_from(next(parts), self.dtype))

    def outline(self, parts: Iterator[Part]) -> Outline:
        next(parts)
        return Outline((self.count or 0,), self.dtype)

    def fit(self, value: Any) -> Array:
        """Return the value as a flat array, which may share its memory."""
        array = self._fit_scalar(value) if self.is_scalar else self._fit_array(value)
        if array.size != self.count:
            raise Misfit(f"it takes {self.count} item{'s' * (self.count != 1)}, not {array.size}")
        return array.ravel()

    def present(self, array: Array) -> Any:
        """Return an array in the form in which the program gets this term."""
        if not self._is_simple:
            array = array.view(unshared(self.dtype))
        if not self.is_scalar:
            return array.tobytes() if self.is_bytes else array
        if self.term.type == "c":
            return chr(array[0])
        return array.item() if self.dtype.kind in "biufc" else array[0]

    def describe(self) -> str:
        noun = {"b": "byte", "c": "character"}.get(self.term.type)
        if self.is_scalar:
            return f"one {noun or self.dtype}"
        plural = f"{noun}s" if noun else self.dtype
        return f"an array of {self.count} {plural}" if self.count else f"an array of {plural}"

    def _fit_scalar(self, value: Any) -> Array:
        if self.term.type == "c":
            if not (isinstance(value, (str, bytes)) and len(value) == 1 and value.isascii()):
                raise Misfit(f"{shown(value)} is not one ASCII character")
            value = ord(value)
        elif self.is_bytes and isinstance(value, bytes) and len(value) == 1:
            value = value[0]
        if self.dtype.kind in "iuf" and self.term.type != "m":
            return np.array(fit_number(value, self.dtype))
        return fit_array(value, self.dtype, self._exact)

    def _fit_array(self, value: Any) -> Array:
        if self.term.type == "c" and isinstance(value, str):
            if not value.isascii():
                raise Misfit(f"{shown(value)} is not ASCII; %s carries any text")
            value = value.encode()
        array = fit_array(value, self.dtype, self._exact)
        if array.ndim == 0 and not isinstance(value, np.ndarray):
            raise Misfit(f"{shown(value)} is not an array")
        return array


class ShapedField(ArrayField):
    """An array of any shape: the shape, then the items."""

    part_count = 2

    def __init__(
        self, term: Term, function: Callable[[Any, Any], Any] | None, dtype: DType, exact: bool
    ) -> None:
        super().__init__(term, function, dtype, None, exact)
        self.form = self.form and "shaped"

    def encode(self, value: Any, parts: list[Part]) -> int:
        array = self._fit_array(value)
        shape = array.shape
        if order := order_of(array):
            shape = tuple(_ORDERED | order[i] << _SIDE_BITS | side for i, side in enumerate(shape))
            array = in_order(array, order)
        parts += (struct.pack(f"={array.ndim}Q", *shape), bytes_to_send(array))
        return array.nbytes

    def decode(self, parts: Iterator[Part]) -> Any:
        packed, array = next(parts), array_from(next(parts), self.dtype)
        if len(packed) != 8:
            array = arranged(array, *_shape_and_order(packed))
        return self.present(array)

    def outline(self, parts: Iterator[Part]) -> Outline:
        packed, _ = next(parts), next(parts)
        shape, order = _shape_and_order(packed)
        return Outline(shape, self.dtype, order)

    def fit(self, value: Any) -> Array:
        """Return the value as an array of its own shape."""
        return self._fit_array(value)

    def of_shape(self, outline: Outline) -> ArrayField:
        return _OneShapeField(self, outline, self._exact)


class _OneShapeField(ArrayField):
    """A `^` term in a reduce, once the shape is known. Its arrays are combined flat, in C order."""

    def __init__(self, field: ShapedField, outline: Outline, exact: bool) -> None:
        super().__init__(field.term, field.function, field.dtype, math.prod(outline.shape), exact)
        self._shape, self._order = outline.shape, outline.order
        self._shaped = field

    def _fit_array(self, value: Any) -> Array:
        # NumPy's functions turn arrays of no dimensions into scalars.
        array = self._shaped.fit(np.asarray(value) if isinstance(value, np.generic) else value)
        if array.shape != self._shape and not self.is_bytes:
            raise Misfit(f"its shape is {array.shape}, and that of the others {self._shape}")
        return array

    def present(self, array: Array) -> Any:
        return super().present(rearranged(array, self._shape, self._order))


@functools.lru_cache(maxsize=256)
def _shape_and_order(packed: bytes) -> tuple[tuple[int, ...], Order]:
    sides = struct.unpack(f"={len(packed) // 8}Q", packed)
    if not (sides and sides[0] & _ORDERED):
        return sides, ()
    order, shape = zip(*(divmod(side ^ _ORDERED, 1 << _SIDE_BITS) for side in sides), strict=True)
    return shape, order


def array_field(term: Term, parameters: dict[str, Any], exact: bool) -> ArrayField:
    function = parameters.get("function")
    dtype = _dtype(parameters["dtype"]) if term.type == "m" else _DTYPES[term.type]
    if (term.size, term.type) == (None, "f") and not version.is_first:
        dtype = _DTYPES["lf"]
    if term.size == "^":
        return ShapedField(term, function, dtype, exact)
    count = _length(parameters["length"]) if term.size == "*" else term.size or 1
    return ArrayField(term, function, dtype, count, exact)


def _layout(dtype: DType) -> object:
    if dtype.fields:
        fields = [
            (name, _layout(kind), offset) for name, (kind, offset, *_) in dtype.fields.items()
        ]
        return fields, dtype.itemsize
    return (_layout(dtype.base), dtype.shape) if dtype.shape else dtype.str


def _length(given: Any) -> int:
    try:
        length = operator.index(given)
    except TypeError:
        raise Misfit(f"* takes an integer length before the value, not {shown(given)}") from None
    if length < 1:
        raise Misfit(f"* takes a length of 1 or more, not {shown(length)}; ^ takes an empty array")
    return length


def _dtype(given: Any) -> DType:
    try:
        dtype: DType | None = None if given is None else np.dtype(given)
    except (TypeError, ValueError):
        dtype = None
    if dtype is None:
        raise Misfit(f"m takes a NumPy dtype before the value, not {shown(given)}")
    if dtype.hasobject or not dtype.itemsize:
        raise Misfit(f"items of {clipped(dtype)} have no fixed bytes; %o carries them")
    if dtype.shape:
        raise Misfit(f"{dtype} is an array itself; give {dtype.base}, and the term a size")
    return unshared(dtype) if dtype.isnative else dtype.newbyteorder("=")
