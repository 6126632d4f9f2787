"""A file that grows by mapped windows, so that whatever was written outlives the process."""

import contextlib
import mmap
import os
from pathlib import Path

from pypilot._trace.folder import make_way


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def create(path: Path, opening: bytes = b"", flags: int = 0) -> int:
    """Make a file that only its owner can read, since it will hold the program's data."""
    make_way(path)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | flags, 0o600)
    try:
        write_all(descriptor, opening)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


class MappedFile:
    def __init__(self, path: Path, opening: bytes, stopped_at: int) -> None:
        """The byte of `opening` at `stopped_at` says whether recording stopped early."""
        self.descriptor = create(path, opening)
        self._stopped_at = stopped_at

    def window(self, start: int, size: int) -> mmap.mmap:
        # Touching a mapped page that the disk has no room for raises SIGBUS, so the room is claimed
        # first. Unlike fallocate, zeros work anywhere, and make each page's first touch cheaper.
        end = os.lseek(self.descriptor, 0, os.SEEK_END)
        write_all(self.descriptor, bytes(start + size - end))
        return mmap.mmap(self.descriptor, size, offset=start)

    def mark_stopped(self) -> None:
        with contextlib.suppress(OSError):
            os.pwrite(self.descriptor, b"\1", self._stopped_at)

    def cut_to(self, length: int) -> None:
        with contextlib.suppress(OSError):
            os.ftruncate(self.descriptor, length)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self.descriptor)
