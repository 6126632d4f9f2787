"""The ranks that share a host, and the memory that holds their rings.

The memory is a nameless file, which the first rank makes and the others open through /proc. Unlike
an MPI window it needs no room in /dev/shm, can fail on one rank without hanging the others, and is
freed however the job ends.
"""

import contextlib
import importlib
import mmap
import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from mpi4py import MPI

from pypilot._base.compiled import is_compiled
from pypilot._os.cores import allowed_cpus
from pypilot._transport import mailbox

SWITCH = "PYPILOT_SHARED_MEMORY"


class Host(NamedTuple):
    ranks: Sequence[int]
    pids: Sequence[int]
    # This rank's index in those two.
    place: int
    has_all_ranks: bool
    is_crowded: bool
    # A ring for each rank, or None if all messages go through MPI, for the reason given.
    memory: mmap.mmap | None
    reason: str
    # Whether the ranks may read and write one another's own memory.
    can_copy: bool

    def path(self) -> str:
        """Say how messages travel between these ranks."""
        if self.memory is None:
            return f"through MPI, since {self.reason}"
        if self.can_copy:
            return "through shared memory"
        return "through shared memory; large ones through MPI, since the system forbids their copy"


class _Rank(NamedTuple):
    rank: int
    pid: int
    cores: frozenset[int]
    objection: str
    # Random bytes and their address, which show that a process id means the same to all.
    token: bytes
    address: int
    # The first rank's descriptor of the file.
    descriptor: int


def rings() -> Any:
    return importlib.import_module("pypilot._transport.ring_mailbox")


def meet_neighbours(comm: MPI.Intracomm) -> Host:
    """Blocks until all ranks have called it. Those of one host all come to the same choice."""
    with contextlib.ExitStack() as stack:
        local = comm.Split_type(MPI.COMM_TYPE_SHARED, comm.Get_rank())
        stack.callback(local.Free)
        place, count = local.Get_rank(), local.Get_size()
        token, address, descriptor = bytearray(os.urandom(16)), 0, -1
        objection = _objection() or ("the rank is alone on its host" if count == 1 else "")
        if not objection:
            address = rings().address_of(token)
        if not objection and place == 0:
            try:
                descriptor = rings().nameless_file(_name(token).encode())
                stack.callback(os.close, descriptor)
                # Memory that ran out later would be a bus error.
                os.posix_fallocate(descriptor, 0, count * rings().RING_SIZE)
            except OSError as problem:
                objection = f"shared memory cannot be made: {problem.strerror}"
        own = (
            comm.Get_rank(),
            os.getpid(),
            allowed_cpus(),
            objection,
            bytes(token),
            address,
            descriptor,
        )
        ranks = [_Rank(*fields) for fields in local.allgather(own)]

        memory, can_copy = None, False
        reason = next((rank.objection for rank in ranks if rank.objection), "")
        if not reason:
            try:
                memory = _map(ranks[0], count * rings().RING_SIZE)
                can_copy = all(rings().can_copy(r.pid, r.address, r.token) for r in ranks)
            except OSError as problem:
                reason = f"shared memory cannot be opened: {problem.strerror}"
            reasons, permissions = zip(*local.allgather((reason, can_copy)), strict=True)
            reason, can_copy = max(reasons), all(permissions)
    return Host(
        ranks=[rank.rank for rank in ranks],
        pids=[rank.pid for rank in ranks],
        place=place,
        has_all_ranks=count == comm.Get_size(),
        is_crowded=count > len(set().union(*(rank.cores for rank in ranks))),
        memory=None if reason else memory,
        reason=reason,
        can_copy=can_copy,
    )


def _objection() -> str:
    if os.environ.get(SWITCH) == "0":
        return f"{SWITCH} is 0"
    if not is_compiled(mailbox):
        return "a rank runs plain Python"
    return "" if sys.platform == "linux" else "this system is not Linux"


def _name(token: bytes | bytearray) -> str:
    return f"pypilot-{token.hex()}"


def _map(maker: _Rank, size: int) -> mmap.mmap:
    path = f"/proc/{maker.pid}/fd/{maker.descriptor}"
    # In a container of its own, that number is another process's.
    if _name(maker.token) not in os.readlink(path):
        raise OSError(0, "the ranks do not see one another's processes")
    with open(path, "r+b", buffering=0) as file:
        return mmap.mmap(file.fileno(), size)
