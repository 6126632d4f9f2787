"""An `np.memmap` travels as its file where the worker provably sees the same file.

MAIN proves that its mapping is of the file now at that path, and the worker that the file at that
path is the same one. A worker that cannot do so gets the contents of a read-only map, and refuses a
writable one.
"""

import contextlib
import mmap
import os
import time
import weakref
from collections.abc import Iterator
from typing import IO, Any

import xxhash

from pypilot._shipping import buffers, pickling
from pypilot._shipping.buffers import Address, Buffer, UsersFile

# Two writes within one tick of the kernel's clock leave a file with the same time.
_TICK_NANOSECONDS = 20_000_000
arrived: set[str] = set()
"""The files that have come to this process as memory maps."""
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


def reduce(array: Any) -> tuple[list[Buffer], Any] | None:
    """Return the buffers and the pickle's call for a memmap, or None if it must be copied."""
    if not (found := _locate(array)):
        return None
    source, layout = found
    if array.mode != "r":
        return [], (_load_writable, (source.path, source.inode, buffers.boot(), *layout))
    if 0 <= (age := time.time_ns() - source.modified) < _TICK_NANOSECONDS:
        time.sleep((_TICK_NANOSECONDS - age) / 1e9)
    digest = xxhash.xxh3_128_digest(repr((source, layout)).encode())
    buffer = _MappedBuffer(Address(digest, array.nbytes, source=source), array)
    return [buffers.offered.setdefault(digest, buffer)], (_load, (digest, source, *layout))


def place_of(array: Any) -> tuple[str, str] | None:
    """Return the file and the part of it that a memmap stands for, if it travels as its file."""
    found = _locate(array)
    return found and (found[0].path, repr(found[1]))


def _locate(array: Any) -> tuple[UsersFile, tuple[Any, ...]] | None:
    import numpy as np

    whole = array
    while isinstance(whole.base, np.memmap):
        whole = whole.base
    if array.mode == "c" or not (array.filename and array.nbytes) or array.dtype.hasobject:
        return None
    if not isinstance(whole.base, mmap.mmap):
        return None
    path = os.fspath(whole.filename)
    with contextlib.suppress(OSError):
        if whole.base not in _inodes:
            _inodes[whole.base] = _inode_at(whole.ctypes.data)
        source = UsersFile.at(path, os.stat(path))
        if source.inode == _inodes[whole.base]:
            offset = whole.offset + array.ctypes.data - whole.ctypes.data
            return source, (array.shape, array.dtype, offset, array.strides)
    if array.mode != "r":
        raise _unseen(path)
    return None


def _inode_at(address: int) -> int | None:
    with open("/proc/self/maps", "rb") as mappings:
        for line in mappings:
            span, _, _, _, inode = line.split()[:5]
            start, end = (int(edge, 16) for edge in span.split(b"-"))
            if start <= address < end:
                return int(inode)
    return None


def _load(digest: bytes, source: UsersFile, shape: Any, dtype: Any, *layout: Any) -> Any:
    import numpy as np

    if buffer := pickling.receiver.side.cache.get(digest):
        return np.ndarray(shape, dtype, buffer.view(writable=False)).view(np.memmap)
    with open(source.path, "rb") as file:
        if UsersFile.at(source.path, os.fstat(file.fileno())) != source:
            raise changed(source)
        return _mapped(file, shape, dtype, *layout)


def _load_writable(path: str, inode: int, host: str, *layout: Any) -> Any:
    if not os.path.exists(path) or os.stat(path).st_ino != inode:
        raise _unseen(path)
    # Hosts write back whole pages, and so would undo one another's writes.
    with open(path, "r+b" if host == buffers.boot() else "rb") as file:
        return _mapped(file, *layout)


def _mapped(file: IO[bytes], shape: Any, dtype: Any, offset: int, strides: Any) -> Any:
    import numpy as np

    access = mmap.ACCESS_WRITE if file.writable() else mmap.ACCESS_READ
    mapping = mmap.mmap(file.fileno(), 0, access=access)
    array: Any = np.ndarray.__new__(np.memmap, shape, dtype, mapping, offset, strides)
    array.filename, array.offset, array.mode = file.name, offset, "r+" if file.writable() else "r"
    arrived.add(file.name)
    return array


def _unseen(path: str) -> OSError:
    return OSError(
        f"this process does not see {path}, the file of a writable memmap\n"
        'Open it with mode="r" if tasks only read it, or let them return what they would write.'
    )


def changed(source: UsersFile) -> OSError:
    return OSError(
        f"the file {source.path} has changed since its memmap was given to the farm\n"
        "Leave it alone until its tasks are done, or give them a copy: np.array(memmap)."
    )
