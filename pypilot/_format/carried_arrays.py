"""The fields of a typed channel's arrays."""

import pickle
import types
import typing
from collections.abc import Iterator
from typing import Any

import numpy as np

from pypilot._base.quoting import shown
from pypilot._format.array_traits import arranged, in_order, order_of
from pypilot._format.arrays import ShapedField, array_from
from pypilot._format.carried import Carried
from pypilot._format.fields import Misfit, Outline, unpicklable
from pypilot._format.fitting import Array, DType, fit_array
from pypilot._format.grammar import Term
from pypilot._format.layout import Part
from pypilot._format.padding import bytes_to_send, may_be_padded


class NumericArray(Carried):
    """An array of one dtype, which travels as that of a `^` term does."""

    part_count = 2
    is_array = True
    count = None

    def __init__(self, name: str, dtype: DType, exact: bool) -> None:
        super().__init__(name)
        self.form = "" if may_be_padded(dtype) else "shaped"
        self.dtype = dtype
        self._exact = exact
        self._shaped = ShapedField(Term(None, "^", "m"), None, dtype, exact)

    def fit(self, value: Any) -> Array:
        if not isinstance(value, np.ndarray):
            raise Misfit(f"{shown(value)} is not a NumPy array")
        may_round = self.dtype.kind in "fc" and not np.can_cast(value.dtype, self.dtype)
        if not (may_round and value.dtype.kind in "fc"):
            array = fit_array(value, self.dtype, self._exact)
            if not may_round or (array == value).all():
                return array
        raise Misfit(f"{shown(value)} would lose digits, or parts, as {self.dtype}")

    def encode(self, value: Any, parts: list[Part]) -> int:
        is_exact = type(value) is np.ndarray and value.dtype is self.dtype
        return self._shaped.encode(value if is_exact else self.fit(value), parts)

    def decode(self, parts: Iterator[Part]) -> Any:
        return self._shaped.decode(parts)

    def outline(self, parts: Iterator[Part]) -> Outline | None:
        return self._shaped.outline(parts)


class AnyArray(Carried):
    """An array of a family of dtypes: its pickled `Outline`, as a plain tuple, and its items.

    For a subclass, or items that are objects, the first part is empty and the second a pickle.
    """

    part_count = 2
    is_array = True

    def __init__(self, name: str, family: type) -> None:
        super().__init__(name)
        self._family = family

    def fit(self, value: Any) -> Array:
        if not isinstance(value, np.ndarray):
            raise self.refusal(value)
        if self._family is not np.generic and not issubclass(value.dtype.type, self._family):
            raise self.refusal(value)
        return value

    def encode(self, value: Any, parts: list[Part]) -> int:
        array = self.fit(value)
        dtype = array.dtype
        try:
            if type(array) is np.ndarray and dtype.itemsize and not dtype.hasobject:
                outline: tuple[Any, ...] = array.shape, dtype.str if dtype.isbuiltin == 1 else dtype
                if order := order_of(array):
                    outline, array = (*outline, order), in_order(array, order)
                parts += (pickle.dumps(outline), bytes_to_send(array))
            else:
                parts += (b"", pickle.dumps(array, 5))
        except (pickle.PickleError, TypeError, AttributeError) as problem:
            raise unpicklable(value, problem) from problem
        return len(parts[-1])

    def decode(self, parts: Iterator[Part]) -> Any:
        head, items = next(parts), next(parts)
        if not len(head):
            return pickle.loads(items)
        shape, dtype, *order = pickle.loads(head)
        return arranged(array_from(items, dtype), shape, order[0] if order else ())

    def outline(self, parts: Iterator[Part]) -> Outline | None:
        head, _ = next(parts), next(parts)
        return Outline(*pickle.loads(head)) if head else None


def carried_array(arguments: tuple[Any, ...], exact: bool) -> Carried:
    """Return the field for `ndarray[shape, dtype[scalar]]`, or with no arguments for `ndarray`."""
    [scalar, *_] = getattr(arguments[-1] if arguments else None, "__args__", None) or [None]
    if typing.get_origin(scalar) in (typing.Union, types.UnionType):
        raise Misfit("an array has one dtype, and no union. Give a family, such as np.floating")
    scalar = getattr(scalar, "__origin__", scalar)
    if scalar in (bool, int, float, complex):
        scalar = np.dtype(scalar).type
    if not (isinstance(scalar, type) and issubclass(scalar, np.generic)):
        return AnyArray("np.ndarray", np.generic)
    name = f"NDArray[np.{scalar.__name__}]"
    if scalar in np.sctypeDict.values() and np.dtype(scalar).kind in "biufc":
        return NumericArray(name, np.dtype(scalar), exact)
    return AnyArray(name, scalar)
