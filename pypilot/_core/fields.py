"""Encodes and decodes the value of one term, as one or more parts of raw bytes.

Numeric terms are in `arrays`. A program without them never waits for NumPy to load.
"""

from __future__ import annotations

import pickle
import reprlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pypilot._core.grammar import Term

if TYPE_CHECKING:
    from pypilot._core.fitting import Array

    # A part that arrived as an array of its own belongs to the reader. Any other is borrowed.
    Part = bytes | bytearray | memoryview | Array

_SMALLEST_UNCOPIED_BUFFER = 16 * 1024
# Each part has an entry in the envelope, whose size is limited.
_MOST_UNCOPIED_BUFFERS = 1024


class Misfit(Exception):
    """A value does not fit. Whoever catches this knows the term, and adds it."""


def shown(value: Any) -> str:
    if hasattr(value, "dtype") and hasattr(value, "shape") and value.shape:
        return f"an array of {value.dtype} with shape {value.shape}"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    return reprlib.repr(value)


def view_of(part: Part) -> bytes | bytearray | memoryview:
    return part if isinstance(part, (bytearray, bytes, memoryview)) else part.data


class Field:
    """A term with its parameters filled in."""

    def __init__(self, term: Term, function: Callable[[Any, Any], Any] | None) -> None:
        self.term = term
        self.function = function
        self.canonical = str(term)

    def encode(self, value: Any, parts: list[Part]) -> int:
        """Append the value's parts, and return how many bytes of data they hold."""
        raise NotImplementedError

    def decode(self, parts: Iterator[Part]) -> Any:
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError


class TextField(Field):
    def encode(self, value: Any, parts: list[Part]) -> int:
        if not isinstance(value, str):
            raise Misfit(f"{shown(value)} is not a str; bytes go as %^b")
        parts.append(value.encode("utf-8", "surrogatepass"))
        return len(parts[-1])

    def decode(self, parts: Iterator[Part]) -> str:
        return str(view_of(next(parts)), "utf-8", "surrogatepass")

    def describe(self) -> str:
        return "a string"


class ObjectField(Field):
    """The number of large buffers if there are any, a pickle without them, and the buffers."""

    def encode(self, value: Any, parts: list[Part]) -> int:
        buffers: list[Part] = []

        def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            raw = buffer.raw()
            if len(raw) < _SMALLEST_UNCOPIED_BUFFER or len(buffers) == _MOST_UNCOPIED_BUFFERS:
                return True
            buffers.append(raw)
            return False

        try:
            pickled = pickle.dumps(value, 5, buffer_callback=stays_in_pickle)
        except Exception as problem:
            raise Misfit(f"{shown(value)} cannot be pickled ({problem})") from problem
        if not buffers:
            parts += (b"", pickled)
            return len(pickled)
        parts += (len(buffers).to_bytes(2), pickled, *buffers)
        return len(pickled) + sum(map(len, buffers))

    def decode(self, parts: Iterator[Part]) -> Any:
        count, pickled = next(parts), view_of(next(parts))
        if not len(count):
            return pickle.loads(pickled)
        buffers = [next(parts) for _ in range(int.from_bytes(view_of(count)))]
        return pickle.loads(pickled, buffers=buffers)

    def describe(self) -> str:
        return "an object"
