"""What a reduction does with two values, in a reducer or in a team.

A value is lifted to a working form, in which combining is safe, and the total is lowered again
once. So a sum that leaves its range only on the way is no error. `array_combiner` has the combiners
that need NumPy, and `nests` those of tensors and of `each=True`.
"""

import operator
from collections.abc import Callable
from typing import Any

from pypilot._base.errors import FormatError
from pypilot._base.quoting import shown
from pypilot._format.fields import Misfit
from pypilot._format.out_arrays import fill, require_like
from pypilot._format.parcels import Parcel, copied, pack, size_of, unpack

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
# What a trace says of a number, of whatever type.
NUMBER_SIZE = 8


class Combiner:
    """This base applies a function to the values themselves."""

    def __init__(self, function: Callable[..., Any], operator: str, operand: str) -> None:
        self.function = function
        # In words, for all members of a team to agree on.
        self.operator = operator
        self.operand = operand
        # Whether any member that combines the same two values is sure to get the same bits.
        self.is_repeatable = False
        # Whether the working form is a flat array whose stretches should be combined apart.
        self.is_split = False
        # Whether an allreduce that waits should go through its `in_stages`.
        self.has_stages = False
        # Whether a total may be an `overflow.Wrapped`.
        self.may_wrap = False
        # The operator's name, if every MPI computes it as `combine` does.
        self.native_operator: str | None = None

    def lift(self, value: Any) -> Any:
        return value

    def size_of(self, lifted: Any) -> int:
        return NUMBER_SIZE

    def pack(self, total: Any) -> Parcel:
        return pack(total)

    def unpack(self, parcel: Parcel) -> Any:
        return unpack(parcel)

    def combine(self, left: Any, right: Any) -> Any:
        return self.function(left, right)

    def absorb(self, left: Any, right: Any) -> Any:
        """As `combine`, where `right` may be overwritten."""
        return self.combine(left, right)

    def finish(self, total: Any) -> Any:
        """Return the result, which may share the total's memory, or raise `Misfit`."""
        return total

    def lower(self, total: Any) -> Any:
        """Return the result, in memory of its own. Raises `FormatError` if it does not fit."""
        try:
            return self.finish(total)
        except Misfit as problem:
            raise too_large(self.operator, problem) from None

    def require_out(self, out: Any, value: Any) -> None:
        """Raise `FormatError` unless `out` can hold the result for such a value."""
        require_like(out, value)

    def lower_into(self, total: Any, out: Any) -> Any:
        return self.filled(out, self.lower(total))

    def filled(self, out: Any, result: Any) -> Any:
        if not fill(out, result):
            raise FormatError(
                f"the result is {shown(result)}, which out=, {shown(out)}, cannot hold."
            )
        return out


class Copying(Combiner):
    """Gives another combiner copies of any values, so that its function may change them."""

    def __init__(self, inner: Combiner) -> None:
        Combiner.__init__(self, inner.function, inner.operator, inner.operand)
        self._inner = inner

    def lift(self, value: Any) -> Any:
        return pack(value)

    def size_of(self, lifted: Any) -> int:
        return size_of(lifted)

    def pack(self, total: Any) -> Parcel:
        parcel: Parcel = total
        return parcel

    def unpack(self, parcel: Parcel) -> Any:
        return parcel

    def combine(self, left: Any, right: Any) -> Any:
        return pack(self._inner.combine(unpack(copied(left)), unpack(copied(right))))

    def finish(self, total: Any) -> Any:
        return self._inner.finish(unpack(copied(total)))


class NumberCombiner(Combiner):
    """Python's own arithmetic, in which an int has any size."""

    def __init__(self, name: str, given: type, plain: type) -> None:
        Combiner.__init__(self, function_named(name), f'"{name}"', "a number")
        self.is_repeatable = True
        self._given = given
        self._plain = bool if name in LOGICAL else plain

    def lift(self, value: Any) -> Any:
        return value if type(value) is self._plain else self._plain(value)

    def finish(self, total: Any) -> Any:
        """Give a member who gave one of NumPy's scalars the same type, if that holds the result."""
        kind = type(total)
        if kind is self._given or kind is not self._plain:
            return total
        if kind is bool or (kind is int and not -(2**63) <= total < 2**63):
            return total
        return self._given(total)


def function_named(name: str) -> Callable[[Any, Any], Any]:
    if name not in LOGICAL:
        return PLAIN_OPERATORS[name]
    bitwise = PLAIN_OPERATORS[name[0]]
    return lambda left, right: bitwise(bool(left), bool(right))


def suits(name: str, kind: str) -> bool:
    """Return whether an operator works on items of NumPy's kind."""
    return kind in ("iufc" if name in ("+", "*") else "iuf" if name in ("max", "min") else "biu")


def operands_of(name: str) -> str:
    return "numbers" if suits(name, "c") else "real numbers" if suits(name, "f") else "integers"


def described_array(array: Any) -> str:
    kind = (
        "an array" if type(array).__name__ in ("ndarray", "memmap") else f"a {type(array).__name__}"
    )
    return f"{kind} of {array.dtype} with shape {array.shape}"


def too_large(operator: str, problem: Misfit) -> FormatError:
    return FormatError(
        f"the result of {operator} does not fit its dtype: {problem}. Convert the values to a "
        "wider type, to float, or with astype(object) to integers of any size."
    )
