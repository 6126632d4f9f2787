"""Turns the values of one format into a message, and back.

`codec.pyx` is this module's compiled twin. Both leave every judgement of a value to its field,
except for values that plainly need no conversion, and tests hold the two to the same results.
"""

import pickle
import struct
from collections.abc import Sequence
from typing import Any

from pypilot._format.fields import Field, Misfit
from pypilot._format.layout import COUNTS, SMALL_LIMIT, Message, Note, Part, join, split


class Codec:
    def __init__(self, fields: Sequence[Field], note: Note) -> None:
        self.fields = tuple(fields)
        self.count = len(fields)
        self.note = note
        self._key = "".join(field.canonical for field in fields).encode() + b"\0"
        self._packed_note = note.pack()

        # Numbers alone always lie in the same places, so one `struct` call moves them all.
        self._types: list[type | None] | None = None
        codes = "".join(field.form for field in fields if field.python_type)
        self._size = struct.calcsize(f"={codes}")
        if len(codes) == self.count and "f" not in codes and self._size <= SMALL_LIMIT:
            self._types = [field.python_type for field in fields]
            self._is_fixed = all(field.has_fixed_width for field in fields)
            zeros = [bytes(struct.calcsize(f"={code}")) for code in codes]
            self._head = join(self._key, zeros, self._size, b"")[0][: -self._size]
            self._pack = struct.Struct(f"={len(self._head)}s{codes}{len(self._packed_note)}s").pack
            self._unpack = struct.Struct(f"={len(self._head)}x{codes}").unpack_from
        # So does the pickle of a lone object, unless it is large.
        self._is_one_object = self.count == 1 and fields[0].form == "object"
        self._object_head = struct.Struct(f"={len(self._key)}s{COUNTS.format[1:]}2Q")

    def encode(self, values: tuple[Any, ...]) -> Message:
        """Raises `FormatError` if a value does not fit. There must be one for each field."""
        if self._types and (
            self._types[0] is type(values[0])
            if self.count == 1
            else self._types == [*map(type, values)]
        ):
            try:
                return self._pack(self._head, *values, self._packed_note), (), self._size
            except struct.error:
                pass
        parts: list[Part] = []
        size = 0
        index = 0
        try:
            for value in values:
                size += self.fields[index].encode(value, parts)
                index += 1
        except Misfit as problem:
            raise self.fields[index].misfit(problem, values, index) from problem.__cause__
        if self._is_one_object and size <= SMALL_LIMIT:
            head = self._object_head.pack(self._key, size, 2, 0, size)
            return head + parts[1] + self._packed_note, (), size
        return join(self._key, parts, size, self._packed_note)

    def accepts(self, content: bytes) -> bool:
        """Return whether the message was written with an equal format."""
        return content.startswith(self._key)

    def size_of(self, content: bytes) -> int:
        """Return the bytes of data in an accepted message."""
        size: int = COUNTS.unpack_from(content, len(self._key))[0]
        return size

    def is_plain_out(self, out: Any) -> bool:
        """Return whether `out` plainly suits the format. Here `Filling` judges every array."""
        return False

    def fill(self, content: bytes, out: Any) -> list[Part] | None:
        """Copy an enclosed array into a plain `out`, or return that to receive a separate one.

        Return None, and leave it as it is, unless it has the array's shape and order.
        """
        return None

    def decode(self, content: bytes, separate: Sequence[Part]) -> Any:
        """Return the value of an accepted message, or a tuple if there are several."""
        if self._types and (self._is_fixed or content.startswith(self._head)):
            return self._unpack(content)[0] if self.count == 1 else self._unpack(content)
        if self._is_one_object and not separate:
            return pickle.loads(content[self._object_head.size :])
        parts = iter(split(content, separate))
        if self.count == 1:
            return self.fields[0].decode(parts)
        return tuple([field.decode(parts) for field in self.fields])
