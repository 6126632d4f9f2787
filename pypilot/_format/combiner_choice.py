"""Finds the combiner for a value and an operator of a team's reduction."""

import numbers
import sys
from collections.abc import Callable
from typing import Any

from pypilot._base.errors import FormatError
from pypilot._base.quoting import shown
from pypilot._format import nests, version
from pypilot._format.combiners import (
    LOGICAL,
    PLAIN_OPERATORS,
    Combiner,
    Copying,
    NumberCombiner,
    described_array,
    function_named,
)
from pypilot._format.function_names import arithmetic_of, name_of
from pypilot._format.tensors import is_tensor

_NAMES = (*PLAIN_OPERATORS, *LOGICAL)
# NumPy's scalars that hold just what one of Python's does. They mix with those.
_LIKE_PYTHONS = {("b", 1): bool, ("i", 8): int, ("f", 8): float, ("c", 16): complex}
# Libraries whose values hold an array, and add and multiply as it does.
_HOLD_ARRAYS = ("pandas", "xarray", "scipy")
_OTHER = "a value that is no number or array"
_MOST_CHOICES = 256
# For a type of number or array and an operator that suits it: the combiner, or what finds it.
_choices: dict[tuple[type, str], Combiner | Callable[[Any, str], Combiner]] = {}


def combiner_for(value: Any, op: Any, each: bool = False) -> Combiner:
    """Raises `FormatError` if the operator is unknown, or does not suit the value."""
    choice = _choices.get((type(value), op)) if type(op) is str else None
    if choice is not None:
        return choice if isinstance(choice, Combiner) else choice(value, op)
    if not callable(op) and not (isinstance(op, str) and op in _NAMES):
        raise FormatError(
            f"there is no operator {shown(op)}. Choose from {' '.join(_NAMES)}, or give a "
            "function of two values."
        )
    if each and isinstance(value, nests.BRANCHES):
        label = name_of(op) if callable(op) else f'"{op}"'
        return nests.Nest(value, op, label, combiner_for)
    if is_tensor(value):
        # A library's sum is checked as ours is.
        return nests.combiner_for_tensor(value, arithmetic_of(op) or op, combiner_for)
    return _for_function(value, op) if callable(op) else _for_name(value, str(op))


def _is_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))


def _for_function(value: Any, function: Any) -> Combiner:
    label, operand = name_of(function), described_array(value) if _is_array(value) else ""
    if "numpy" in sys.modules and (arithmetic := arithmetic_of(function)):
        from pypilot._format.array_combiner import CheckedCombiner

        return Copying(CheckedCombiner(arithmetic, function, label, operand))
    return Copying(Combiner(function, label, operand))


def _for_name(value: Any, name: str) -> Combiner:
    kind, numpy = type(value), sys.modules.get("numpy")
    is_scalar = numpy is not None and isinstance(value, numpy.number | numpy.bool_)
    plain = _LIKE_PYTHONS.get((value.dtype.kind, value.itemsize)) if is_scalar else kind
    if len(_choices) >= _MOST_CHOICES:
        _choices.clear()
    if plain is None or _is_array(value):
        from pypilot._format.array_combiner import combiner_for_array

        _choices[kind, name] = combiner_for_array
        return combiner_for_array(value, name)
    if issubclass(plain, numbers.Number):
        _check_number(value, plain, name)
        combiner = _choices[kind, name] = NumberCombiner(name, kind, plain)
        return combiner
    if name in ("+", "*") and plain.__module__.partition(".")[0] in _HOLD_ARRAYS:
        from pypilot._format.array_combiner import CheckedCombiner

        return Copying(CheckedCombiner(name, function_named(name), f'"{name}"', _OTHER))
    if not version.is_first:
        _check_whole(value, name)
    return Copying(Combiner(function_named(name), f'"{name}"', _OTHER))


def _check_number(value: Any, kind: type, name: str) -> None:
    if name in ("max", "min"):
        if issubclass(kind, complex):
            raise FormatError(f"{name} works on real numbers, not on {shown(value)}.")
    elif name not in ("+", "*") and not issubclass(kind, numbers.Integral):
        raise FormatError(f"{name} works on integers, not on {shown(value)}.")


def _check_whole(value: Any, name: str) -> None:
    """Refuse a container whose leaves were probably meant to be combined."""
    if isinstance(value, dict):
        # A dict has `|`, and some subclasses have more. Joining dicts hides no mistake.
        method = {"+": "__add__", "*": "__mul__", "&": "__and__", "^": "__xor__"}.get(name)
        is_compared = name in ("max", "min") and type(value) is dict
        is_refused = not hasattr(value, method) if method else is_compared
        what = "a dict"
    else:
        is_refused = nests.holds_arrays(value)
        what = f"a {type(value).__name__} that holds arrays"
    if is_refused:
        how = "Pass" if isinstance(value, nests.BRANCHES) else "Make it a list and pass"
        raise FormatError(
            f'"{name}" does not combine {what} item by item. {how} each=True to combine each of '
            "its arrays and numbers with those of the other members, or use allgather() to collect "
            "every member's."
        )
