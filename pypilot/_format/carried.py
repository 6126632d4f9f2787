"""The fields of a typed channel, which a Python type describes in place of a term.

Those of arrays are in `carried_arrays`, which loads NumPy.
"""

import math
import numbers
import operator
import pickle
import struct
from collections.abc import Iterator, Sequence
from typing import Any

from pypilot._base.errors import FormatError
from pypilot._base.quoting import clipped, shown
from pypilot._format.advice import type_for
from pypilot._format.fields import Field, Misfit, ObjectField, TextField
from pypilot._format.grammar import Term
from pypilot._format.layout import Part

_INT64 = struct.Struct("=q")
_DOUBLE = struct.Struct("=d")
_TWO_DOUBLES = struct.Struct("=2d")


def type_error(place: str, problem: object, value: Any) -> FormatError:
    better = f"carries={clipped(type_for(value))}"
    advice = f" It would fit {better}." if better != place and _can_travel(value) else ""
    return FormatError(f"the value does not fit {place}: {problem}.{advice}")


def _can_travel(value: Any) -> bool:
    try:
        pickle.dumps(value, 5, buffer_callback=lambda buffer: None)
    except Exception:
        return False
    return True


class Carried(Field):
    def __init__(self, name: str) -> None:
        super().__init__(Term(None, None, "o"), None)
        self.canonical = name

    def fit(self, value: Any) -> Any:
        """Return the value as the reader will get it, or raise `Misfit`."""
        raise NotImplementedError

    def refusal(self, value: Any) -> Misfit:
        return Misfit(f"{shown(value)} is no {self.canonical}")

    def describe(self) -> str:
        return self.canonical

    def misfit(self, problem: Misfit, values: tuple[Any, ...], index: int) -> FormatError:
        if len(values) == 1:
            return type_error(self.place_in_format, problem, values[0])
        return type_error(self.place_in_format, f"in item {index + 1}, {problem}", values)


def _as_integer(value: Any) -> int | None:
    # NumPy counts a span of time as an integer, but gives it no index.
    is_integer = isinstance(value, numbers.Integral) and hasattr(value, "__index__")
    return int(operator.index(value)) if is_integer else None


class Integer(Carried):
    """Eight bytes, or more than eight for a number that needs them."""

    form = "q"
    python_type = int
    has_fixed_width = False

    def fit(self, value: Any) -> int:
        if (number := _as_integer(value)) is None:
            raise self.refusal(value)
        return number

    def encode(self, value: Any, parts: list[Part]) -> int:
        number = self.fit(value)
        if -(2**63) <= number < 2**63:
            parts.append(_INT64.pack(number))
        else:
            parts.append(number.to_bytes(number.bit_length() // 8 + 1, signed=True))
        return len(parts[-1])

    def decode(self, parts: Iterator[Part]) -> Any:
        part = next(parts)
        if len(part) == _INT64.size:
            return _INT64.unpack(part)[0]
        return int.from_bytes(memoryview(part), signed=True)


class Real(Carried):
    form = "d"
    python_type = float

    def fit(self, value: Any) -> Any:
        is_float = isinstance(value, numbers.Real) and not isinstance(value, numbers.Rational)
        if not is_float and _as_integer(value) is None:
            raise self.refusal(value)
        try:
            if not math.isinf(number := float(value)) or number == value:
                return number
        except OverflowError:
            pass
        raise Misfit(f"{shown(value)} is too large for a float")

    def encode(self, value: Any, parts: list[Part]) -> int:
        parts.append(_DOUBLE.pack(self.fit(value)))
        return _DOUBLE.size

    def decode(self, parts: Iterator[Part]) -> Any:
        return _DOUBLE.unpack(next(parts))[0]


class Complex(Real):
    form = ""
    python_type = None  # type: ignore[assignment]

    def fit(self, value: Any) -> complex:
        if type(value) is complex:
            return value
        if isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real):
            return complex(super().fit(value.real), super().fit(value.imag))
        return complex(super().fit(value))

    def encode(self, value: Any, parts: list[Part]) -> int:
        number = self.fit(value)
        parts.append(_TWO_DOUBLES.pack(number.real, number.imag))
        return _TWO_DOUBLES.size

    def decode(self, parts: Iterator[Part]) -> complex:
        return complex(*_TWO_DOUBLES.unpack(next(parts)))


class Truth(Carried):
    form = "truth"

    def fit(self, value: Any) -> bool:
        kind = type(value)
        if kind is not bool and (kind.__module__, kind.__name__) != ("numpy", "bool"):
            raise self.refusal(value)
        return bool(value)

    def encode(self, value: Any, parts: list[Part]) -> int:
        parts.append(b"\1" if self.fit(value) else b"\0")
        return 1

    def decode(self, parts: Iterator[Part]) -> bool:
        return bool(next(parts)[0])


class Text(Carried, TextField):
    def encode(self, value: Any, parts: list[Part]) -> int:
        return TextField.encode(self, value if type(value) is str else self.fit(value), parts)

    def fit(self, value: Any) -> str:
        if not isinstance(value, str):
            raise self.refusal(value)
        return str.__str__(value)


class Bytes(Carried):
    def fit(self, value: Any) -> bytes:
        if not isinstance(value, (bytes, bytearray)):
            raise self.refusal(value)
        return value if type(value) is bytes else bytes(memoryview(value))

    def encode(self, value: Any, parts: list[Part]) -> int:
        parts.append(self.fit(value))
        return len(parts[-1])

    def decode(self, parts: Iterator[Part]) -> bytes:
        return bytes(next(parts))


class Instance(Carried, ObjectField):
    """An instance of a class, or of a subclass. What it holds is not checked."""

    def __init__(self, name: str, kind: type) -> None:
        super().__init__(name)
        self._class = kind
        self.own_class = None if kind is object else kind

    def fit(self, value: Any) -> Any:
        if not isinstance(value, self._class):
            raise self.refusal(value)
        return value

    def encode(self, value: Any, parts: list[Part]) -> int:
        checked = value if type(value) is self.own_class else self.fit(value)
        return ObjectField.encode(self, checked, parts)


class Tuple(Carried, ObjectField):
    """A tuple that is inside another, or has one item or any number. It travels as a pickle."""

    form = ""

    def __init__(self, name: str, items: Sequence[Carried], is_repeated: bool) -> None:
        super().__init__(name)
        self.items = items
        self.is_repeated = is_repeated

    def fit(self, value: Any) -> tuple[Any, ...]:
        if not isinstance(value, tuple) or not (self.is_repeated or len(value) == len(self.items)):
            raise self.refusal(value)
        fields = [*self.items] * len(value) if self.is_repeated else self.items
        return tuple([field.fit(item) for field, item in zip(fields, value, strict=True)])

    def encode(self, value: Any, parts: list[Part]) -> int:
        return ObjectField.encode(self, self.fit(value), parts)
