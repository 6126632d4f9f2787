"""The transport over MPI.

Envelopes go to each rank's one mailbox. Bulk data goes from the writer's memory to the reader's,
under its channel's own tag. Between the ranks of a host, both take the rings where there are any.
"""

import array
import contextlib
import functools
import importlib
import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

from mpi4py import MPI

from pypilot._base.compiled import is_compiled
from pypilot._transport import mailbox, mpi_mailbox
from pypilot._transport.host import Host, meet_neighbours, rings
from pypilot._transport.interface import TEAM_TRAFFIC, Transfer, Transport
from pypilot._transport.mailbox import PIECE_BYTES, pieces_of
from pypilot._transport.mpi_mailbox import Inbox, MpiMailbox, Outbox
from pypilot._transport.waiting import Pace, wait_until

T = TypeVar("T")

_GROUP_TAG, _MUSTER_TAG, _CLOCK_TAG, _BROADCAST_TAG, _TEAM_TAG, _FIRST_BULK_TAG = range(
    mpi_mailbox.TAG + 1, mpi_mailbox.TAG + 7
)
# The channel of the broadcasts that go straight from the first member to each other.
_BROADCAST_TRAFFIC = -2
_OWN_TAGS = {TEAM_TRAFFIC: _TEAM_TAG, _BROADCAST_TRAFFIC: _BROADCAST_TAG}
# More ranks than this would get in one another's way as they read the memory of one.
_MOST_COPYING_AT_ONCE = 8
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


# A compiled module that has refused to load cannot be tried again.
@functools.cache
def best_mailbox() -> tuple[type[MpiMailbox], str]:
    """Return the quickest mailbox that works here, and in words how messages then travel."""
    if not is_compiled(mailbox):
        return MpiMailbox, "plain Python"
    try:
        direct = importlib.import_module("pypilot._transport.direct_mailbox")
    except ImportError as problem:
        return MpiMailbox, f"plain Python where it calls MPI, since {problem}"
    return direct.DirectMailbox, "compiled"


class PrivateComm(NamedTuple):
    comm: MPI.Intracomm
    host: Host


def duplicate(comm: MPI.Intracomm) -> PrivateComm:
    copy, request = comm.Idup()
    wait_until(request.Test)
    private = PrivateComm(copy, meet_neighbours(copy))
    if comm.Get_size() == MPI.COMM_WORLD.Get_size():
        # Every rank has the memory mapped by now, and no later moment is sure to come.
        _remove_shared_memory()
    return private


class MpiTransport(Transport):
    def __init__(self, private: PrivateComm, is_lasting: bool) -> None:
        self._comm = comm = private.comm
        host = private.host
        self._inbox, self._outbox = Inbox(comm, host.has_all_ranks, host.is_crowded), Outbox()
        self._over_mpi = over_mpi = best_mailbox()[0](comm, self._inbox, self._outbox)
        self._rings = None
        if host.memory is not None:
            self._rings = rings().RingMailbox(over_mpi, self.send_bulk, self.receive_bulk, host)
            # These take the place of the methods, and hand them what the rings cannot carry.
            vars(self).update(
                send_bulk=self._rings.send_bulk, receive_bulk=self._rings.receive_bulk
            )
        super().__init__(self._rings or over_mpi)
        self._pace = Pace(not host.is_crowded)
        if self._rings:
            self._pace = Pace(not host.is_crowded, self._rings.nap, self._rings.give_way)
        self.rank = comm.Get_rank()
        self.size = comm.Get_size()
        self.allows_threads = MPI.Query_thread() >= MPI.THREAD_SERIALIZED
        self.allows_helper_thread = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        # MPI's algorithms spare the network, but on one host a plain tree is quicker.
        self.has_own_reduce = not host.has_all_ranks
        can_copy = host.has_all_ranks and host.memory is not None and host.can_copy
        self._most_served_directly = _MOST_COPYING_AT_ONCE if can_copy else 1
        self.is_lasting = is_lasting
        self.host, self.path = host.ranks[0], host.path()
        self.bulk_lanes = (MPI.COMM_WORLD.Get_attr(MPI.TAG_UB) or 32767) - _FIRST_BULK_TAG
        self._maxima: Sequence[int] = ()
        self._groups: dict[tuple[int, ...], MPI.Intracomm] = {}

    def wait(
        self,
        done: Callable[[], object],
        deadline: float | None = None,
        on_idle: Callable[[float], object] | None = None,
        is_moving: Callable[[float], bool] | None = None,
    ) -> bool:
        return wait_until(done, deadline, on_idle, is_moving, self._pace)

    def send_confirmed(self, rank: int, label: int, content: bytes) -> None:
        sent = mpi_mailbox.frame(label, content)
        self._outbox.hold(self._comm.Issend(sent, rank, mpi_mailbox.TAG), sent)

    def is_sending(self) -> bool:
        return self._over_mpi.is_sending() | bool(self._rings and self._rings.is_sending())

    def send_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Transfer]:
        return self._over_mpi.start_bulk(buffers, rank, self._bulk_tag(channel), True)

    def receive_bulk(self, buffers: Sequence[Any], rank: int, channel: int) -> list[Transfer]:
        return self._over_mpi.start_bulk(buffers, rank, self._bulk_tag(channel), False)

    def _bulk_tag(self, channel: int) -> int:
        return _OWN_TAGS[channel] if channel < 0 else _FIRST_BULK_TAG + channel % self.bulk_lanes

    # mpi4py does not keep a collective's buffers alive. The callers of these two do.
    def broadcast(self, buffers: Sequence[Any], members: tuple[int, ...]) -> list[Transfer]:
        first, *others = members
        if len(others) > self._most_served_directly:
            group = self._group(members)
            return [group.Ibcast([piece, MPI.BYTE], 0).Test for piece in pieces_of(buffers)]
        if self.rank != first:
            return self.receive_bulk(buffers, first, _BROADCAST_TRAFFIC)
        return [sent for to in others for sent in self.send_bulk(buffers, to, _BROADCAST_TRAFFIC)]

    def reduce(
        self, contribution: Any, result: Any, operator: str, members: tuple[int, ...]
    ) -> list[Transfer]:
        group = self._group(members)
        step = max(PIECE_BYTES // contribution.itemsize, 1)
        pieces = [slice(start, start + step) for start in range(0, len(contribution), step)]
        return [
            group.Ireduce(
                contribution[piece], None if result is None else result[piece], _OPERATORS[operator]
            ).Test
            for piece in pieces
        ]

    def _group(self, members: tuple[int, ...]) -> MPI.Intracomm:
        # Made on first use, since MPICH has only about 2,000 communicators.
        if members not in self._groups:
            self._groups[members] = self._new_group(members)
        return self._groups[members]

    def communicator(self, members: tuple[int, ...]) -> MPI.Intracomm:
        self.lent.append(group := self._new_group(members))
        return group

    def _new_group(self, members: tuple[int, ...]) -> MPI.Intracomm:
        self._muster(members)
        everyone = self._comm.Get_group()
        chosen = everyone.Incl(members)
        group = self._comm.Create_group(chosen, _GROUP_TAG)
        chosen.Free()
        everyone.Free()
        return group

    def _muster(self, members: tuple[int, ...]) -> None:
        """Wait until all are here. A blocking call of MPI would not move the rings' backlogs.

        One of those may hold the very envelope that a member needs before it can come.
        """

        def finish(start: Callable[..., MPI.Request], ranks: Sequence[int]) -> None:
            requests = [start(bytearray(), rank, _MUSTER_TAG) for rank in ranks]
            self.wait(lambda: MPI.Request.Testall(requests), on_idle=lambda _: self.is_sending())

        if self.rank == members[0]:
            finish(self._comm.Irecv, members[1:])
            finish(self._comm.Isend, members[1:])
        else:
            finish(self._comm.Isend, members[:1])
            finish(self._comm.Irecv, members[:1])

    def start_maximum(self, numbers: Sequence[int]) -> tuple[Transfer, Sequence[int]]:
        result = array.array("q", numbers)
        # mpi4py's request does not keep the buffer alive, and the caller may drop it.
        self._maxima = result
        return self._comm.Iallreduce(MPI.IN_PLACE, result, MPI.MAX).Test, result

    def allgather(self, value: T) -> list[T]:
        return self._comm.allgather(value)

    def share(self, value: T, source: int) -> T:
        shared: T = self._comm.bcast(value, source)
        return shared

    def clock_offset(self, clock: Callable[[], int]) -> int:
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
        super().close()
        self._inbox.close()
        # One that the program has freed is false.
        for group in filter(None, [*self._groups.values(), *self.lent]):
            group.Free()
        if not self.is_lasting:
            self._comm.Free()
            if self._rings:
                self._rings.release()

    def before_shutdown(self, callback: Callable[[], None]) -> None:
        finalize_callbacks()["the job"] = callback

    def is_usable(self) -> bool:
        return not MPI.Is_finalized()

    def abort(self, status: int) -> NoReturn:
        abort_job(status)


def abort_job(status: int) -> NoReturn:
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
def finalize_callbacks() -> dict[str, Callable[[], None]]:
    """Return, by owner, what runs if the program finalizes MPI. The latest owner's runs first."""
    callbacks: dict[str, Callable[[], None]] = {}

    def run_all(*_: object) -> None:
        for callback in reversed(list(callbacks.values())):
            callback()

    # MPI deletes this communicator's attributes first, while all else still works.
    key = MPI.Comm.Create_keyval(delete_fn=run_all)
    MPI.COMM_SELF.Set_attr(key, True)
    return callbacks


def _remove_shared_memory() -> None:
    """Remove this job's files in /dev/shm, which MPICH leaves behind unless all goes well."""
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="replace") as mappings:
        for path in {line.split()[-1] for line in mappings}:
            if path.startswith("/dev/shm/mpich_"):
                with contextlib.suppress(OSError):
                    os.unlink(path)
