"""What a team's reduction does with two values, and what its members must agree on.

As in a reducer, a value is lifted to a working form in which combining is safe, and the result is
lowered again once. `array_combiner` has the one that needs NumPy.
"""

from collections.abc import Callable
from typing import Any

from pypilot._format import parcels
from pypilot._format.folds import LOGICAL, PLAIN_OPERATORS
from pypilot._format.parcels import Parcel

# What a trace says of a number, of whatever type.
NUMBER_SIZE = 8


class Combiner:
    """This base applies a function to copies of any values, so it may change its arguments."""

    # Whether any member that combines the same two values is sure to get the same bits.
    is_repeatable = False
    # Whether the working form is a flat array, whose stretches can be combined apart, and should.
    is_split = False

    def __init__(self, function: Callable[..., Any], operator: str, operand: str) -> None:
        self.function = function
        # In words, for all members to agree on.
        self.operator = operator
        self.operand = operand

    def lift(self, value: Any) -> Any:
        return parcels.pack(value)

    def size_of(self, lifted: Any) -> int:
        return parcels.size_of(lifted)

    def pack(self, total: Any) -> Parcel:
        parcel: Parcel = total
        return parcel

    def unpack(self, parcel: Parcel) -> Any:
        return parcel

    def combine(self, left: Any, right: Any) -> Any:
        """Return left ∘ right, and leave both as they are."""
        return parcels.pack(self.function(_copy_of(left), _copy_of(right)))

    def lower(self, total: Any) -> Any:
        """Return the result, in memory of its own. Raises `FormatError` if it does not fit."""
        return _copy_of(total)


def _copy_of(parcel: Parcel) -> Any:
    return parcels.unpack(parcels.copied(parcel))


class NumberCombiner(Combiner):
    """Python's own arithmetic, in which an int has any size."""

    is_repeatable = True

    def __init__(self, name: str, given: type, plain: type) -> None:
        super().__init__(function_named(name), f'"{name}"', "a number")
        self._given = given
        self.plain = bool if name in LOGICAL else plain

    def lift(self, value: Any) -> Any:
        return value if type(value) is self.plain else self.plain(value)

    def size_of(self, lifted: Any) -> int:
        return NUMBER_SIZE

    def pack(self, total: Any) -> Parcel:
        return parcels.pack(total)

    def unpack(self, parcel: Parcel) -> Any:
        return parcels.unpack(parcel)

    def combine(self, left: Any, right: Any) -> Any:
        return self.function(left, right)

    def lower(self, total: Any) -> Any:
        """Give a member who gave one of NumPy's scalars the same type, if that holds the result."""
        kind = type(total)
        if kind is self._given or kind is not self.plain:
            return total
        if kind is bool or (kind is int and not -(2**63) <= total < 2**63):
            return total
        return self._given(total)


def function_named(name: str) -> Callable[[Any, Any], Any]:
    if name not in LOGICAL:
        return PLAIN_OPERATORS[name]
    bitwise = PLAIN_OPERATORS[name[0]]
    return lambda left, right: bitwise(bool(left), bool(right))


def described_array(array: Any) -> str:
    kind = (
        "an array" if type(array).__name__ in ("ndarray", "memmap") else f"a {type(array).__name__}"
    )
    return f"{kind} of {array.dtype} with shape {array.shape}"
