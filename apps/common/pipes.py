"""Makes a pipe readable more than once, by keeping what it has given in a temporary file."""

from __future__ import annotations

import functools
import io
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_CHUNK = 1 << 20


class _Spool:
    def __init__(self, path: str) -> None:
        import tempfile

        # Both stay open for the life of the process.
        self._pipe = io.FileIO(os.dup(0) if path in STANDARD_INPUT else path)
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        self._length = 0
        self._ended = False

    def read(self, offset: int, size: int) -> bytes:
        while self._length < offset + size and not self._ended:
            chunk = self._pipe.read(_CHUNK)
            self._ended = not chunk
            self._length += self._copy.write(chunk)
        self._copy.flush()
        return os.pread(self._copy.fileno(), size, offset)


_spool = functools.cache(_Spool)


class PipeReader(io.RawIOBase):
    """Reads a pipe from its first byte, however much other readers have taken."""

    def __init__(self, path: str) -> None:
        self._spool = _spool(path)
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        data = self._spool.read(self._offset, len(view))
        view[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def tell(self) -> int:
        return self._offset
