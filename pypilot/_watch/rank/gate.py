"""Holds a rank before a communicator's first reduction of objects, until all members have come.

That call duplicates the communicator while it holds the GIL, so a rank that was stuck in it could
not say so. No member leaves the duplication before all have entered it, so this adds no waiting.
"""

import itertools
import threading
from collections.abc import Callable
from typing import Any

import mpi4py
from mpi4py import MPI

from pypilot._watch.rank.records import Communicator

CALLS = ("reduce", "allreduce", "scan", "exscan") if mpi4py.rc.fast_reduce else ()
_PAUSE = 0.0002
_TAGS = 32768
# This is taken before it is wrapped.
_probe = MPI.Comm.Iprobe


class Gate:
    def __init__(self, announce: Callable[[int, int], bool], is_over: Callable[[], bool]) -> None:
        """`announce` tells the hub a communicator's number and size, and says whether it could."""
        self._announce, self._is_over = announce, is_over
        # In Python 3.11, a `SimpleQueue` waits for ever if a short timeout passes as it begins to.
        # An `Event` waits in Python code, which would be taken for the program's.
        self._opened: set[int] = set()
        self._no_news = threading.Lock()

    def open(self, number: int) -> None:
        self._opened.add(number)
        if self._no_news.locked():
            self._no_news.release()

    def wait(self, comm: Any, known: Communicator) -> None:
        # A member that has lost track does not wait. It tells first, or the others would for ever.
        if known.size == 1 or not self._announce(known.number, known.size) or known.doubt:
            return
        for count in itertools.count():
            if self._is_over() or known.number in self._opened:
                break
            if not self._no_news.acquire(timeout=_PAUSE):
                # A member may first need a message that this rank has begun to send. A probe takes
                # nothing. It moves messages on only if it finds none, so the tag varies.
                _probe(comm, MPI.ANY_SOURCE, count % _TAGS)
        self._opened.discard(known.number)
