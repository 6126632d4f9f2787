"""Encodes and decodes the value of one term, as one or more parts of raw bytes.

The terms of numbers are in `numbers` and `arrays`. Only the latter loads NumPy.
"""

import pickle
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pypilot._base.errors import FormatError
from pypilot._base.quoting import clipped, shown
from pypilot._format.advice import format_advice
from pypilot._format.array_traits import Order
from pypilot._format.grammar import Term
from pypilot._format.layout import Part
from pypilot._format.tensors import pickled_with

_SMALLEST_UNCOPIED_BUFFER = 16 * 1024
# Each part has an entry in the message's content, whose size is limited.
_MOST_UNCOPIED_BUFFERS = 1024


class Outline(NamedTuple):
    """An array without its items."""

    shape: tuple[int, ...]
    dtype: Any
    order: Order = ()


class Misfit(Exception):
    """A value does not fit. `Field.error` adds the term to this reason."""


class Field:
    """A term with its parameters filled in."""

    # What a codec may know of the bytes: a `struct` code, "truth", "text", "object", "flat" or
    # "shaped".
    form = ""
    # The parts in a message that has no separate ones.
    part_count = 1
    # The type of a number that is read, and that needs no conversion to be written.
    python_type: type | None = None
    # NumPy's letter for the kind of its items, or "O" for text and objects.
    kind = "O"
    # Whether every such number takes the bytes of its `struct` code.
    has_fixed_width = True
    # The one class whose objects need no check, or None if no object needs one.
    own_class: type | None = None
    is_array = False

    def __init__(self, term: Term, function: Callable[[Any, Any], Any] | None) -> None:
        self.term = term
        self.function = function
        self.canonical = str(term)
        self.place_in_format = f'"{term}"'

    def encode(self, value: Any, parts: list[Part]) -> int:
        """Append the value's parts, and return how many bytes of data they hold."""
        raise NotImplementedError

    def decode(self, parts: Iterator[Part]) -> Any:
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def outline(self, parts: Iterator[Part]) -> Outline | None:
        """Pass over the value's parts. If it is an array, describe it from the enclosed ones."""
        next(parts)
        return None

    def error(self, problem: Misfit, what: str = "the value", advice: str = "") -> FormatError:
        return FormatError(
            f"{what} does not fit {self.place_in_format}, which is {clipped(self.describe())}: "
            f"{problem}.{advice}"
        )

    def misfit(self, problem: Misfit, values: tuple[Any, ...], index: int) -> FormatError:
        """Return the error for one of a message's values. It names a term that would do."""
        return self.error(problem, advice=format_advice(values[index], self.term))


class TextField(Field):
    form = "text"

    def encode(self, value: Any, parts: list[Part]) -> int:
        if not isinstance(value, str):
            raise Misfit(f"{shown(value)} is not a str")
        parts.append(value.encode("utf-8", "surrogatepass"))
        return len(parts[-1])

    def decode(self, parts: Iterator[Part]) -> str:
        return str(next(parts), "utf-8", "surrogatepass")

    def describe(self) -> str:
        return "a string"


class Uncopied(list[Part]):
    """The callback with which `pickle` leaves large buffers where they are. It lists them."""

    __slots__ = ()

    def __call__(self, buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if len(raw) < _SMALLEST_UNCOPIED_BUFFER or len(self) == _MOST_UNCOPIED_BUFFERS:
            return True
        self.append(raw)
        return False


def unpicklable(value: Any, problem: Exception) -> Misfit:
    return Misfit(f"{shown(value)} cannot be pickled ({clipped(problem)})")


class ObjectField(Field):
    """The number of large buffers if there are any, a pickle without them, and the buffers."""

    form = "object"
    part_count = 2

    def encode(self, value: Any, parts: list[Part]) -> int:
        buffers = Uncopied()
        try:
            pickled = pickled_with(value, buffers)
        except Exception as problem:
            raise unpicklable(value, problem) from problem
        if not buffers:
            parts += (b"", pickled)
            return len(pickled)
        parts += (len(buffers).to_bytes(2), pickled, *buffers)
        return len(pickled) + sum(map(len, buffers))

    def decode(self, parts: Iterator[Part]) -> Any:
        count, pickled = next(parts), next(parts)
        if not count:
            return pickle.loads(pickled)
        return pickle.loads(pickled, buffers=[next(parts) for _ in range(int.from_bytes(count))])

    def outline(self, parts: Iterator[Part]) -> None:
        for _ in range(1 + int.from_bytes(next(parts))):
            next(parts)

    def describe(self) -> str:
        return "an object"
