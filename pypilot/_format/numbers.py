"""The terms of one number. Python's own numbers need no NumPy, which is slow to load."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pypilot._format import version
from pypilot._format.fields import Field
from pypilot._format.grammar import STRUCT_CODES, Term
from pypilot._format.layout import Part

if TYPE_CHECKING:
    from pypilot._format.arrays import ArrayField

# What NumPy's sums and items usually are, and the Python type that holds each unchanged.
_HELD_EXACTLY: dict[str, type] = {"float64": float, "int64": int, "int32": int}


class NumberField(Field):
    def __init__(self, term: Term, function: Callable[[Any, Any], Any] | None, exact: bool) -> None:
        super().__init__(term, function)
        self.form = "f" if version.is_first and term.type == "f" else STRUCT_CODES[term.type]
        self.kind = "f" if self.form in "fd" else "i" if self.form.islower() else "u"
        self.python_type = float if self.kind == "f" else int
        self._layout = struct.Struct("=" + self.form)
        self.bits = 8 * self._layout.size
        self._exact = exact

    @functools.cached_property
    def as_array(self) -> ArrayField:
        """The same term as an array of one item, which judges every other kind of value."""
        from pypilot._format.arrays import array_field

        return array_field(self.term, {"function": self.function}, self._exact)

    def number(self, value: Any) -> Any:
        """Return the int or float that the reader will get."""
        given = type(value)
        if given is not self.python_type:
            if given.__module__ != "numpy" or _HELD_EXACTLY.get(given.__name__) != self.python_type:
                return self._converted(value)
            value = value.item()
        if self.form == "d":
            return value
        try:
            [held] = self._layout.unpack(self._layout.pack(value))
        except (struct.error, OverflowError):
            return self._converted(value)
        return held

    def _converted(self, value: Any) -> Any:
        if type(value) is int and self.form == "d" and abs(value) <= 2**53:
            return float(value)
        return self.as_array.fit(value).item()

    def encode(self, value: Any, parts: list[Part]) -> int:
        parts.append(self._layout.pack(self.number(value)))
        return self._layout.size

    def decode(self, parts: Iterator[Part]) -> Any:
        return self._layout.unpack(next(parts))[0]

    def describe(self) -> str:
        if self.term.type == "f" and self.form == "d":
            return "one float"
        noun = {"f": "float", "i": "int", "u": "uint"}[self.kind]
        return "one byte" if self.term.type == "b" else f"one {noun}{self.bits}"
