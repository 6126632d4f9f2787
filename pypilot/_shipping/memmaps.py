"""A read-only `np.memmap` travels as its file where the worker provably sees the same file.

MAIN proves that its mapping is of the file now at that path, and the worker that the file at that
path is the same one, unchanged. A worker that cannot do so gets the contents.
"""

import contextlib
import mmap
import os
import time
import weakref
from collections.abc import Iterator
from typing import Any

import xxhash

from pypilot._shipping import buffers, pickling
from pypilot._shipping.buffers import Address, Buffer, UsersFile

# Two writes within one tick of the kernel's clock leave a file with the same time.
_TICK_NANOSECONDS = 20_000_000
_inodes = weakref.WeakKeyDictionary[mmap.mmap, int | None]()


class _MappedBuffer(Buffer):
    """Its contents are read only if a worker wants them."""

    def __init__(self, address: Address, array: Any) -> None:
        self.address, self._array = address, array

    def pieces(self) -> Iterator[bytes | None]:
        import numpy as np

        assert self.address.source
        if self.address.source.was_rewritten():
            yield None
        else:
            yield from buffers.in_pieces(np.ascontiguousarray(self._array).ravel().view("B").data)


def reduce(array: Any) -> tuple[Buffer, Any] | None:
    """Return the buffer and the pickle's call for a memmap, or None if it must be copied."""
    import numpy as np

    whole = array
    while isinstance(whole.base, np.memmap):
        whole = whole.base
    if array.mode != "r" or not (array.filename and array.nbytes) or array.dtype.hasobject:
        return None
    if not isinstance(whole.base, mmap.mmap) or not (source := _file_of(whole)):
        return None
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    layout = array.shape, array.dtype, offset, array.strides
    digest = xxhash.xxh3_128_digest(repr((source, layout)).encode())
    buffer = _MappedBuffer(Address(digest, array.nbytes, source=source), array)
    return buffers.offered.setdefault(digest, buffer), (_load, (digest, source, *layout))


def _file_of(whole: Any) -> UsersFile | None:
    path = os.fspath(whole.filename)
    with contextlib.suppress(OSError):
        if whole.base not in _inodes:
            _inodes[whole.base] = _inode_at(whole.ctypes.data)
        source = UsersFile.at(path, os.stat(path))
        if source.inode == _inodes[whole.base]:
            if 0 <= (age := time.time_ns() - source.modified) < _TICK_NANOSECONDS:
                time.sleep((_TICK_NANOSECONDS - age) / 1e9)
            return source
    return None


def _inode_at(address: int) -> int | None:
    with open("/proc/self/maps", "rb") as mappings:
        for line in mappings:
            span, _, _, _, inode = line.split()[:5]
            start, end = (int(edge, 16) for edge in span.split(b"-"))
            if start <= address < end:
                return int(inode)
    return None


def _load(
    digest: bytes, source: UsersFile, shape: Any, dtype: Any, offset: int, strides: Any
) -> Any:
    import numpy as np

    if buffer := pickling.receiver.side.cache.get(digest):
        return np.ndarray(shape, dtype, buffer.view(writable=False)).view(np.memmap)
    with open(source.path, "rb") as file:
        if UsersFile.at(source.path, os.fstat(file.fileno())) != source:
            raise changed(source)
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    array: Any = np.ndarray.__new__(np.memmap, shape, dtype, mapping, offset, strides)
    array.filename, array.offset, array.mode = source.path, offset, "r"
    return array


def changed(source: UsersFile) -> OSError:
    return OSError(
        f"the file {source.path} has changed since its memmap was given to the farm\n"
        "Leave it alone until its tasks are done, or give them a copy: np.array(memmap)."
    )
