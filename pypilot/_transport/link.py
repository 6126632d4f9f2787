"""One rank's connection to the others.

Every rank has one inbox, in which the envelopes of each sender arrive in order. Bulk data goes from
the writer's memory to the reader's, under its channel's own tag.
"""

from __future__ import annotations

import array
import contextlib
import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

from mpi4py import MPI

from pypilot._transport.inbox import Inbox, StandingInbox, is_on_one_host
from pypilot._transport.outbox import Outbox
from pypilot._transport.waiting import wait_until

if TYPE_CHECKING:
    from numpy.typing import NDArray

T = TypeVar("T")
Request = MPI.Request

_INBOX_TAG, _GROUP_TAG, _CLOCK_TAG, _FIRST_BULK_TAG = range(4)
_BULK_TAGS = 32000  # the standard promises no tag above 32767
# Open MPI refuses 2 GiB at once, and finished pieces show that a transfer is alive.
PIECE_BYTES = 64 * 1024 * 1024
_CLOCK_ROUNDS = 20
_OPERATORS = {
    "+": MPI.SUM,
    "*": MPI.PROD,
    "max": MPI.MAX,
    "min": MPI.MIN,
    "&": MPI.BAND,
    "|": MPI.BOR,
    "^": MPI.BXOR,
}


class PrivateComm(NamedTuple):
    comm: MPI.Intracomm
    is_on_one_host: bool


def duplicate(comm: MPI.Intracomm) -> PrivateComm:
    copy, request = comm.Idup()
    wait_until(request.Test)
    return PrivateComm(copy, is_on_one_host(copy))


class Link:
    def __init__(self, private: PrivateComm, inbox_size: int, lasting: bool) -> None:
        comm, self.is_on_one_host = private
        self.rank = comm.Get_rank()
        self.size = comm.Get_size()
        self.allows_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        # A lasting link's communicator outlives `close`, and serves the next configuration.
        self.lasting = lasting
        self.inbox = (StandingInbox if self.is_on_one_host else Inbox)(comm, _INBOX_TAG, inbox_size)
        self._comm = comm
        self._outbox = outbox = Outbox(comm, _INBOX_TAG)
        self.post, self.post_confirmed = outbox.post, outbox.post_confirmed
        self.sender, self.is_sending = outbox.sender, outbox.is_sending
        self._maxima: Sequence[int] = ()
        self._groups: dict[tuple[int, ...], MPI.Intracomm] = {}

    def send_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Request]:
        tag = _FIRST_BULK_TAG + channel % _BULK_TAGS
        return [self._comm.Isend([piece, MPI.BYTE], rank, tag) for piece in _pieces(buffers)]

    def receive_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Request]:
        tag = _FIRST_BULK_TAG + channel % _BULK_TAGS
        return [self._comm.Irecv([piece, MPI.BYTE], rank, tag) for piece in _pieces(buffers)]

    def broadcast(self, buffers: Sequence[Any], members: tuple[int, ...]) -> list[Request]:
        """Start a broadcast from the first member. All members must be about to call this."""
        group = self._group(members)
        return [group.Ibcast([piece, MPI.BYTE], 0) for piece in _pieces(buffers)]

    def reduce(
        self,
        contribution: NDArray[Any],
        result: NDArray[Any] | None,
        operator: str,
        members: tuple[int, ...],
    ) -> list[Request]:
        """Start a reduce into the first member's `result`. All must be about to call this.

        mpi4py does not keep a collective's buffers alive: the caller must, here and in `broadcast`.
        """
        group = self._group(members)
        step = max(PIECE_BYTES // contribution.itemsize, 1)
        pieces = [slice(start, start + step) for start in range(0, len(contribution), step)]
        return [
            group.Ireduce(
                contribution[piece], None if result is None else result[piece], _OPERATORS[operator]
            )
            for piece in pieces
        ]

    def _group(self, members: tuple[int, ...]) -> MPI.Intracomm:
        # Made on first use, since MPICH has only about 2,000 communicators.
        if members not in self._groups:
            everyone = self._comm.Get_group()
            chosen = everyone.Incl(members)
            self._groups[members] = self._comm.Create_group(chosen, _GROUP_TAG)
            chosen.Free()
            everyone.Free()
        return self._groups[members]

    def start_maximum(self, numbers: Sequence[int]) -> tuple[Callable[[], bool], Sequence[int]]:
        """Start finding each number's maximum over all ranks. Return a test, and the result."""
        result = array.array("q", numbers)
        # mpi4py's request does not keep the buffer alive, and the caller may drop it.
        self._maxima = result
        return self._comm.Iallreduce(MPI.IN_PLACE, result, MPI.MAX).Test, result

    def allgather(self, value: T) -> list[T]:
        """Blocks without sleeping, so it is for moments when all ranks are known to be here."""
        return self._comm.allgather(value)

    def share(self, value: T, source: int) -> T:
        """Return the value of `source` on every rank. Blocks like `allgather`."""
        shared: T = self._comm.bcast(value, source)
        return shared

    def clock_offset(self, clock: Callable[[], int]) -> int:
        """Return what to add to this host's clock to get rank 0's. Blocks like `allgather`."""
        hosts = self.allgather(os.uname().nodename)
        speakers = {host: rank for rank, host in reversed(list(enumerate(hosts)))}
        offset = 0
        if self.rank == 0:
            for rank in sorted(speakers.values())[1:]:
                for _ in range(_CLOCK_ROUNDS):
                    self._comm.recv(None, rank, _CLOCK_TAG)
                    self._comm.send(clock(), rank, _CLOCK_TAG)
        elif self.rank in speakers.values():
            # The quickest round trip leaves the least room for error.
            offset = min(self._ask_the_time(clock) for _ in range(_CLOCK_ROUNDS))[1]
        return self.allgather(offset)[speakers[hosts[self.rank]]]

    def _ask_the_time(self, clock: Callable[[], int]) -> tuple[int, int]:
        before = clock()
        self._comm.send(None, 0, _CLOCK_TAG)
        there = self._comm.recv(None, 0, _CLOCK_TAG)
        after = clock()
        return after - before, there - (before + after) // 2

    def close(self) -> None:
        self.inbox.close()
        self._outbox.close()
        for group in self._groups.values():
            group.Free()
        if not self.lasting:
            self._comm.Free()

    @staticmethod
    def before_finalize(callback: Callable[[], None]) -> None:
        """Run `callback` if the program itself finalizes MPI. It replaces any earlier one."""
        _finalize_callbacks()[:] = [callback]

    @staticmethod
    def is_usable() -> bool:
        return not MPI.Is_finalized()

    @staticmethod
    def abort(status: int) -> NoReturn:
        """End every rank of the job."""
        _remove_shared_memory()
        # The launcher needs a moment to pass the report on. MPI's own remarks would only bury it.
        time.sleep(0.05)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        if not MPI.Is_finalized():
            MPI.COMM_WORLD.Abort(status)
            # MPICH's Abort can return before the launcher has acted on it.
            time.sleep(1)
        os._exit(status)


@functools.cache
def _finalize_callbacks() -> list[Callable[[], None]]:
    callbacks: list[Callable[[], None]] = []
    # MPI deletes this communicator's attributes first, while all else still works.
    key = MPI.Comm.Create_keyval(delete_fn=lambda *_: callbacks[0]())
    MPI.COMM_SELF.Set_attr(key, True)
    return callbacks


def _pieces(buffers: Sequence[Any]) -> Sequence[Any]:
    if len(buffers) == 1 and len(buffers[0]) <= PIECE_BYTES:
        return buffers
    views = [memoryview(buffer) for buffer in buffers]
    return [
        view[at : at + PIECE_BYTES] for view in views for at in range(0, len(view), PIECE_BYTES)
    ]


def _remove_shared_memory() -> None:
    """Remove this job's files in /dev/shm, which MPICH leaves behind after an abort."""
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="replace") as mappings:
        for path in {line.split()[-1] for line in mappings}:
            if path.startswith("/dev/shm/mpich_"):
                with contextlib.suppress(OSError):
                    os.unlink(path)
