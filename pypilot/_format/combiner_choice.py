"""Finds the combiner for a value and an operator of a team's reduction."""

import numbers
import sys
from collections.abc import Callable
from typing import Any

from pypilot._base.errors import FormatError
from pypilot._base.quoting import shown
from pypilot._format.combiners import Combiner, NumberCombiner, described_array, function_named
from pypilot._format.folds import LOGICAL, PLAIN_OPERATORS
from pypilot._format.function_names import arithmetic_of, name_of

_NAMES = (*PLAIN_OPERATORS, *LOGICAL)
# NumPy's scalars that hold just what one of Python's does. They mix with those.
_LIKE_PYTHONS = {("b", 1): bool, ("i", 8): int, ("f", 8): float, ("c", 16): complex}
# Libraries whose values hold an array, and add and multiply as it does.
_HOLD_ARRAYS = ("pandas", "xarray", "scipy")
_OTHER = "a value that is no number or array"
_MOST_CHOICES = 256
_Choice = Callable[[Any, str], Combiner]
# How to find the combiner for a type of number or array, and an operator that suits it.
_choices: dict[tuple[type, str], _Choice] = {}


def combiner_for(value: Any, op: Any) -> Combiner:
    """Raises `FormatError` if the operator is unknown, or does not suit the value."""
    kind = type(value)
    if type(op) is str and (choose := _choices.get((kind, op))):
        return choose(value, op)
    numpy = sys.modules.get("numpy")
    is_array = numpy is not None and isinstance(value, numpy.ndarray)
    if callable(op):
        label, operand = name_of(op), described_array(value) if is_array else ""
        if numpy and (arithmetic := arithmetic_of(op)):
            from pypilot._format.array_combiner import CheckedCombiner

            return CheckedCombiner(arithmetic, op, label, operand)
        return Combiner(op, label, operand)
    if not (isinstance(op, str) and op in _NAMES):
        raise FormatError(
            f"there is no operator {shown(op)}. Choose from {' '.join(_NAMES)}, or give a "
            "function of two values."
        )
    name = str(op)
    is_scalar = numpy is not None and isinstance(value, numpy.number | numpy.bool_)
    plain = _LIKE_PYTHONS.get((value.dtype.kind, value.itemsize)) if is_scalar else type(value)
    if is_array or plain is None:
        from pypilot._format.array_combiner import combiner_for_array

        return _remembered(kind, name, combiner_for_array)(value, name)
    if not issubclass(plain, numbers.Number):
        if name in ("+", "*") and plain.__module__.partition(".")[0] in _HOLD_ARRAYS:
            from pypilot._format.array_combiner import CheckedCombiner

            return CheckedCombiner(name, function_named(name), f'"{name}"', _OTHER)
        return Combiner(function_named(name), f'"{name}"', _OTHER)
    _check_number(value, plain, name)
    combiner = NumberCombiner(name, kind, plain)
    return _remembered(kind, name, lambda value, name: combiner)(value, name)


def _remembered(kind: type, name: str, choose: _Choice) -> _Choice:
    if len(_choices) >= _MOST_CHOICES:
        _choices.clear()
    _choices[kind, name] = choose
    return choose


def _check_number(value: Any, kind: type, name: str) -> None:
    if name in ("max", "min"):
        if issubclass(kind, complex):
            raise FormatError(f"{name} works on real numbers, not on {shown(value)}.")
    elif name not in ("+", "*") and not issubclass(kind, numbers.Integral):
        raise FormatError(f"{name} works on integers, not on {shown(value)}.")
