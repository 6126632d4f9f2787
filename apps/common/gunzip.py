"""Reads gzip with isal if it is installed, and else with zlib.

The two libraries' own file classes would serve, but zlib's is slow, and isal's drops the
last stretch before a cut, so a message could not name the line at which the data ends.
"""

import contextlib
import io
from typing import IO

try:
    from isal.isal_zlib import decompressobj
except ImportError:
    from zlib import decompressobj  # type: ignore[assignment]

_GZIP_FORMAT = 31
_INPUT_BYTES = 1 << 18
_OUTPUT_BYTES = 1 << 20


class Gunzip(io.BufferedIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._inflater = decompressobj(_GZIP_FORMAT)
        self._ready = b""

    def peek(self, size: int = 0) -> bytes:
        # What comes before a cut is served first; the read that reaches the cut raises again.
        with contextlib.suppress(EOFError):
            while len(self._ready) < size and (more := self._inflate()):
                self._ready += more
        return self._ready

    def read1(self, size: int = -1) -> bytes:
        ready = self._ready or self._inflate()
        size = len(ready) if size < 0 else size
        self._ready = ready[size:]
        return ready[:size]

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(self.read1, b""))
        self.peek(size)
        return self.read1(size)

    def _inflate(self) -> bytes:
        while True:
            if not self._inflater.eof:
                packed = self._inflater.unconsumed_tail or self._file.read(_INPUT_BYTES)
            elif packed := self._next_member():
                self._inflater = decompressobj(_GZIP_FORMAT)
            else:
                return b""
            if data := self._inflater.decompress(packed, _OUTPUT_BYTES):
                return data
            if not packed and not self._inflater.eof:
                raise EOFError

    def _next_member(self) -> bytes:
        """Return the start of the member that `cat` or bgzip put next, past any zero padding."""
        packed = self._inflater.unused_data.lstrip(b"\0")
        while not packed and (more := self._file.read(_INPUT_BYTES)):
            packed = more.lstrip(b"\0")
        return packed
