"""Combines the contributions to one term of a reduce.

A contribution is lifted to a working form in which combining is safe, and the result is lowered
to the term's type once, at the hub. So a sum that leaves its range only on the way is no error.
"""

import operator
from collections.abc import Callable
from typing import Any

from pypilot._base.quoting import shown
from pypilot._format.fields import Field, Misfit
from pypilot._format.numbers import NumberField

LOGICAL = ("&&", "||", "^^")
PLAIN_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    # NaN is unequal to itself, and wins.
    "max": lambda left, right: left if left >= right or left != left else right,
    "min": lambda left, right: left if left <= right or left != left else right,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}


def use_a_wider_type(field: Field, bits: int) -> str:
    if bits == 64:
        return "reduce floats, or Python's own integers with %mop/o"
    return f"use a wider type, such as {field.term._replace(type='ld')}"


class Fold:
    # Whether `combine` may return an `overflow.Wrapped`.
    may_wrap = False

    def lift(self, value: Any, *, borrowed: bool) -> Any:
        """Return the working form. A borrowed value is the caller's: unchecked, not to change."""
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

    def empty(self) -> Any:
        """Return room for one contribution in its working form."""
        raise NotImplementedError

    def identity(self) -> Any:
        raise NotImplementedError


class ObjectFold(Fold):
    def __init__(self, field: Field) -> None:
        assert field.function
        self._function = field.function

    def lift(self, value: Any, *, borrowed: bool) -> Any:
        return value

    def combine(self, left: Any, right: Any) -> Any:
        return self._function(left, right)

    def lower(self, result: Any, *, borrowed: bool) -> Any:
        return result


class NumberFold(Fold):
    """One integer or double, in plain Python, which is several times as quick as in NumPy."""

    def __init__(self, field: NumberField) -> None:
        name = str(field.term.operator)
        self._field = field
        self._logical = name in LOGICAL
        self._function = PLAIN_OPERATORS[name[0] if self._logical else name]
        self._range = None
        if field.python_type is int:
            lowest = -(2 ** (field.bits - 1)) if field.kind == "i" else 0
            self._range = range(lowest, lowest + 2**field.bits)

    def lift(self, value: Any, *, borrowed: bool) -> Any:
        if borrowed:
            value = self._field.number(value)
        return int(value != 0) if self._logical else value

    def combine(self, left: Any, right: Any) -> Any:
        return self._function(left, right)

    def lower(self, result: Any, *, borrowed: bool) -> Any:
        if self._range is None or result in self._range:
            return result
        limits = f"{self._range.start} to {self._range.stop - 1}"
        advice = use_a_wider_type(self._field, self._field.bits)
        raise Misfit(f"{shown(result)} is outside {limits}; {advice}")
