"""The few things that need C to be quick, or to be done at all. `primitives.pyx` is the twin."""

import _socket
import array
import sys
from _thread import get_ident
from types import CodeType

from pypilot._base.place import is_internal

# Each site keeps its code alive, and a program may make code without end.
MOST_SITES = 100_000


class Log:
    """Entries that the program's thread adds, and another takes away."""

    def __init__(self) -> None:
        self._words = array.array("q")
        self.total = 0

    def add(self, word: int, size: int) -> None:
        self._words.fromlist([word, size])
        self.total += 1

    def is_empty(self) -> bool:
        return not self._words

    def take(self) -> bytes:
        taken = self._words[:]
        del self._words[: len(taken)]
        return taken.tobytes()


class Sites:
    """Numbers the instructions from which one thread calls mpi4py. 0 is an unknown one."""

    def __init__(self) -> None:
        self.thread = get_ident()
        self.known: list[tuple[CodeType, int] | None] = [None]
        self._numbers: dict[tuple[int, int], int] = {}

    def here(self) -> int:
        """Return the caller's site, or -1 in another thread."""
        if get_ident() != self.thread:
            return -1
        frame = sys._getframe()
        while frame.f_back and is_internal(frame.f_code.co_filename):
            frame = frame.f_back
        key = id(frame.f_code), frame.f_lasti
        if key not in self._numbers and len(self.known) < MOST_SITES:
            self._numbers[key] = len(self.known)
            self.known.append((frame.f_code, frame.f_lasti))
        return self._numbers.get(key, 0)


def note_change(kind: type) -> None:
    """Make Python forget what it has cached of a class's attributes."""
    import ctypes

    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def close_after_python(link: _socket.socket) -> None:
    """Close a connection once no more Python can run. Only the twin can wait that long."""
    link.shutdown(_socket.SHUT_RDWR)
