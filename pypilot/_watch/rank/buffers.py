"""Reads the type and the size out of what a program gives mpi4py as a buffer.

It runs none of the program's code, and raises nothing. What it cannot tell is unknown.
"""

import array
import sys
from typing import Any

from mpi4py import MPI

from pypilot._watch.entries import TYPES

_UNKNOWN = (0, -1)
_FAMILIES = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}
_PLAIN_BUFFERS = (bytes, bytearray, memoryview, array.array)
_RECEIVES_BYTES = MPI.get_vendor()[0] == "MPICH"
_BYTE, _MOST_COUNTED = MPI.BYTE, 1 << 31
_PREDEFINED = {id(value) for value in vars(MPI).values() if isinstance(value, MPI.Datatype)}


def _numbered(kind: str, size: int) -> tuple[int, int]:
    """Return the number of the type that has this letter in NumPy, and the size of an item."""
    name = "bool" if kind == "b" else f"{_FAMILIES.get(kind)}{8 * size}"
    if name in TYPES:
        return TYPES.index(name), size
    return (0, 1) if size == 1 else _UNKNOWN


class Buffers:
    """`read` leaves its answer in the attributes."""

    def __init__(self) -> None:
        self.type = 0
        self.size = self._item_size = -1
        self._is_counted = False
        self._ndarray: Any = None
        self._dtype: Any = None
        self._of_dtype = _UNKNOWN
        self._items: dict[object, tuple[int, int]] = {}

    def read(self, spec: Any) -> None:
        self._is_counted = False
        if type(spec) is self._ndarray or not isinstance(spec, (list, tuple)):
            self._read_buffer(spec)
        elif len(spec) < 2:
            self._read_buffer(None)
        else:
            amounts = self._read_type(spec)
            if amounts:
                count = spec[1]
                self._count(count[0] if type(count) is tuple and len(count) == 2 else count)
            elif self.type == 0 and self._item_size != 1:
                self.size = -1
        if self.size == 0:
            self.type = 0

    def for_receiving(self, spec: Any) -> Any:
        """Return what MPI is to receive into, in place of the `spec` that has just been read.

        MPICH dies of an assertion if a small message is no whole number of the items that await it,
        before the mismatch can be reported. Awaited as bytes, a message arrives just the same.
        """
        if not (_RECEIVES_BYTES and self.type and 0 < self.size < _MOST_COUNTED):
            return spec
        if type(spec) is self._ndarray or not isinstance(spec, (list, tuple)):
            return spec, _BYTE
        is_displaced = len(spec) > 3 or type(spec[1]) is tuple
        is_displaced = is_displaced or (len(spec) == 3 and not isinstance(spec[2], MPI.Datatype))
        return spec if is_displaced else (spec[0], self.size, _BYTE)

    def read_block(self, spec: Any, members: int) -> None:
        """Read one member's part of a buffer that has a like part for each."""
        self.read(spec)
        if self.size > 0 and not self._is_counted:
            self.size = -1 if self.size % members else self.size // members

    def read_shares(self, spec: Any, members: int) -> list[int]:
        """Return the bytes of each member's part, in the buffer of a `v` form."""
        counts = None
        if isinstance(spec, (list, tuple)) and len(spec) > 1:
            amounts = self._read_type(spec)
            counts = spec[1] if amounts else None
            if amounts == 1 and type(counts) is tuple and counts:
                counts = counts[0]
        else:
            self._read_buffer(spec)
        if type(counts) is self._ndarray and counts is not None:
            counts = counts.tolist()
        if isinstance(counts, (list, tuple)) and len(counts) == members:
            return [self._bytes_of(count) for count in counts]
        return [-1] * members

    def _read_type(self, spec: Any) -> int:
        """Return how many counts and displacements stand between the buffer and the datatype."""
        self._read_buffer(spec[0])
        last = spec[-1]
        if isinstance(last, (MPI.Datatype, str)):
            self.type, self._item_size = self._item(last)
            return len(spec) - 2
        return len(spec) - 1 - (last is None)

    def _read_buffer(self, buffer: Any) -> None:
        if type(buffer) is self._ndarray or self._is_array(buffer):
            dtype = buffer.dtype
            if dtype is not self._dtype:
                self._dtype = dtype
                self._of_dtype = _numbered(dtype.kind if dtype.isnative else "", dtype.itemsize)
            self.type, self._item_size = self._of_dtype
            self.size = buffer.nbytes if self._item_size > 0 else -1
            return
        self.type, self.size, self._item_size = 0, -1, -1
        if type(buffer) in _PLAIN_BUFFERS:
            try:
                view = memoryview(buffer)
            except ValueError:
                return
            self.type, self._item_size = self._item(view.format)
            self.size = view.nbytes if self._item_size > 0 else -1

    def _is_array(self, buffer: Any) -> bool:
        if self._ndarray is None:
            self._ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
        return self._ndarray is not None and isinstance(buffer, self._ndarray)

    def _count(self, count: Any) -> None:
        self._is_counted = True
        self.size = self._bytes_of(count)

    def _bytes_of(self, count: Any) -> int:
        if type(count) is not int:
            count = int(count) if type(count).__name__ in ("int32", "int64") else -1
        return count * self._item_size if self._item_size >= 0 and 0 <= count < 1 << 40 else -1

    def _item(self, datatype: Any) -> tuple[int, int]:
        key = datatype if type(datatype) is str else id(datatype)
        item = self._items.get(key)
        if item is not None:
            return item
        try:
            if type(datatype) is str:
                datatype = MPI.Datatype.fromcode(datatype)
            elif key not in _PREDEFINED:
                return (0, datatype.Get_size()) if datatype else _UNKNOWN
            code = datatype.typestr
            item = _numbered(code[0], datatype.Get_size()) if code[1:].isdecimal() else _UNKNOWN
        except (ValueError, AttributeError, MPI.Exception):
            return _UNKNOWN
        self._items[key] = item = (0, 1) if datatype in (MPI.BYTE, MPI.PACKED) else item
        return item
