"""Large runs of bytes, which travel once to each host and are mapped by all who need them there.

A buffer is known by its digest, and lives in a file in memory that has no name, so nothing is left
behind however a job ends. On Linux other processes open that file through /proc. A worker that
cannot do so asks MAIN, which names a worker on the same host that has it, or sends the contents.
"""

import contextlib
import functools
import mmap
import os
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import xxhash

LARGE_BYTES = 2**17
_PIECE_BYTES = 2**24
# A process may often have only 1,024 files open, and each mapping takes one more.
_MOST_FILES = 128
_MOST_COPIES = 256

Bytes = bytes | bytearray | memoryview


class UsersFile(NamedTuple):
    """Tells one version of one file from all others."""

    path: str
    inode: int
    size: int
    modified: int
    changed: int
    boot: str
    """Names the host, unless the times are too fine to be shared by chance with another's file."""

    @classmethod
    def at(cls, path: str, status: os.stat_result) -> "UsersFile":
        host = "" if status.st_ctime_ns % 10**9 else boot()
        times = status.st_mtime_ns, status.st_ctime_ns
        return cls(path, status.st_ino, status.st_size, *times, host)

    def now(self) -> "UsersFile | None":
        try:
            return self.at(self.path, os.stat(self.path))
        except OSError:
            return None

    def was_rewritten(self) -> bool:
        """Say whether its bytes have changed. Those of a file that was replaced have not."""
        now = self.now()
        if now is None or now.inode != self.inode:
            return False
        return (now.size, now.modified) != (self.size, self.modified)


class Address(NamedTuple):
    digest: bytes
    size: int
    path: str = ""
    """Where a process on the holder's host can open it."""
    source: UsersFile | None = None
    """A file that makes the buffer needless for whoever sees it."""


class Want(NamedTuple):
    """From a worker that could not open an address. The answer is another, or the contents."""

    address: Address


class Holds(NamedTuple):
    """From a worker that has taken in the contents."""

    address: Address


class Buffer:
    """Bytes that never change, in a file if they are large and there is one to spare."""

    def __init__(self, digest: bytes, size: int, contents: IO[bytes] | bytes) -> None:
        self._contents = contents
        self.address = Address(digest, size)
        if not isinstance(contents, bytes):
            self.address = Address(digest, size, f"/proc/{os.getpid()}/fd/{contents.fileno()}")
            _with_files.add(self)
            weakref.finalize(self, contents.close).atexit = False

    def view(self, *, writable: bool) -> memoryview:
        """Return the bytes. A writable view is a private copy, made page by page on writing."""
        if isinstance(self._contents, bytes):
            return memoryview(bytearray(self._contents) if writable else self._contents)
        access = mmap.ACCESS_COPY if writable else mmap.ACCESS_READ
        mapping = mmap.mmap(self._contents.fileno(), self.address.size, access=access)
        if writable and len(_copies) >= _MOST_COPIES:
            with mapping:
                return memoryview(bytearray(mapping))
        _copies.add(mapping)
        return memoryview(mapping)

    def pieces(self) -> Iterator[bytes | None]:
        """Yield what answers a `Want`: the contents, or None if they are lost."""
        if isinstance(self._contents, bytes) or not hasattr(os, "pread"):
            yield from in_pieces(self.view(writable=False))
            return
        for start in range(0, self.address.size, _PIECE_BYTES):
            yield os.pread(self._contents.fileno(), _PIECE_BYTES, start)


_with_files = weakref.WeakSet[Buffer]()
_copies = weakref.WeakSet[mmap.mmap]()
offered = weakref.WeakValueDictionary[bytes, Buffer]()
"""On MAIN, the buffers that some task or handle may yet need."""


def offer(parts: Sequence[Bytes]) -> Buffer:
    """Return a buffer of the parts, one after another. Only new contents are copied."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        hasher.update(part)
    digest = hasher.digest()
    return offered.get(digest) or offered.setdefault(
        digest, _written(digest, sum(map(len, parts)), parts)
    )


def in_pieces(data: memoryview) -> Iterator[bytes]:
    for start in range(0, len(data), _PIECE_BYTES):
        yield bytes(data[start : start + _PIECE_BYTES])


class BufferCache(dict[bytes, Buffer]):
    """The buffers that a worker holds."""

    def __init__(self, send: Callable[[Any], None], receive: Callable[[], Any]) -> None:
        self._send, self._receive = send, receive

    def refresh(self, addresses: Iterable[Address], forget: Iterable[bytes]) -> None:
        for digest in forget:
            self.pop(digest, None)
        for address in addresses:
            source = address.source
            if address.digest not in self and not (source and source == source.now()):
                self._fetch(address)

    def _fetch(self, address: Address) -> None:
        while not (buffer := _opened(address)):
            self._send(Want(address))
            answer = self._receive()
            if isinstance(answer, Address):
                address = answer
                continue
            if answer is not None:
                buffer = _written(address.digest, address.size, self._rest(answer, address.size))
                self[address.digest] = buffer
            self._send(Holds(buffer.address if buffer else address._replace(path="")))
            return
        self[address.digest] = buffer

    def _rest(self, piece: bytes, size: int) -> Iterator[bytes]:
        yield piece
        while (size := size - len(piece)) > 0:
            yield (piece := self._receive())


class _Named(weakref.ref[Buffer]):
    digest: bytes


class Supplier:
    """MAIN's side: it knows who holds what, and sends contents to one worker on each host."""

    def __init__(self, hosts: list[str], send: Callable[[int, Any], None]) -> None:
        self._hosts, self._send = hosts, send
        self._named: list[dict[bytes, _Named]] = [{} for _ in hosts]
        self._holders: dict[tuple[str, bytes], Address] = {}
        self._freed = [deque[Any]() for _ in hosts]
        self._queues: dict[tuple[str, bytes], list[tuple[int, Want]]] = {}

    def order(self, worker: int, needed: Iterable[Buffer]) -> tuple[list[Address], list[bytes]]:
        """Return where a worker may look for buffers, and which others it may forget."""
        host, named = self._hosts[worker], self._named[worker]
        freed = self._freed[worker]
        forget = [freed.popleft().digest for _ in range(len(freed))]
        for digest in forget:
            named.pop(digest, None)
            self._holders.pop((host, digest), None)
        addresses = {}
        for buffer in needed:
            digest = buffer.address.digest
            addresses[digest] = buffer.address
            if digest not in named or named[digest]() is None:
                named[digest] = _Named(buffer, freed.append)
                named[digest].digest = digest
        return list(addresses.values()), forget

    def wanted(self, worker: int, want: Want) -> None:
        key = self._hosts[worker], want.address.digest
        holder = self._holders.get(key)
        if holder and holder.path not in ("", want.address.path):
            self._send(worker, holder)
        elif key in self._queues:
            self._queues[key].append((worker, want))
        else:
            self._queues[key] = []
            for piece in offered[want.address.digest].pieces():
                self._send(worker, piece)

    def held(self, worker: int, holds: Holds) -> None:
        key = self._hosts[worker], holds.address.digest
        self._holders[key] = holds.address
        for waiting in self._queues.pop(key):
            self.wanted(*waiting)


def _written(digest: bytes, size: int, parts: Iterable[Bytes]) -> Buffer:
    if size < LARGE_BYTES or len(_with_files) >= _MOST_FILES:
        return Buffer(digest, size, b"".join(parts))
    file: IO[bytes]
    try:
        file = open(os.memfd_create(_name(digest)), "w+b")  # noqa: SIM115
    except (AttributeError, OSError):
        file = tempfile.TemporaryFile()  # noqa: SIM115
    buffer = Buffer(digest, size, file)
    file.writelines(parts)
    file.flush()
    return buffer


def _opened(address: Address) -> Buffer | None:
    link = f"/memfd:{_name(address.digest)} (deleted)"
    # On another host the path is another process's, and its holder may close it at any moment.
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        if os.readlink(address.path) != link:
            return None
        file = stack.enter_context(open(address.path, "rb"))
        is_whole = os.fstat(file.fileno()).st_size == address.size
        if not is_whole or os.readlink(f"/proc/self/fd/{file.fileno()}") != link:
            return None
        if len(_with_files) >= _MOST_FILES:
            return Buffer(address.digest, address.size, file.read())
        stack.pop_all()
        return Buffer(address.digest, address.size, file)
    return None


def _name(digest: bytes) -> str:
    return f"pypilot-{digest.hex()}"


@functools.cache
def boot() -> str:
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read()
    return os.urandom(16).hex()
