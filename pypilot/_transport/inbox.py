"""Receives envelopes from any rank, one at a time, into one buffer.

The buffer holds the largest envelope, since Open MPI writes past one that is too small.
"""

from mpi4py import MPI

_SPINS = range(100)


class Inbox:
    """Looks for an envelope, and only then receives it."""

    def __init__(self, comm: MPI.Intracomm, tag: int, buffer: bytearray) -> None:
        self._comm = comm
        self._tag = tag
        self._buffer = buffer
        self._request: MPI.Request | None = None

    def poll(self) -> bool:
        """Return whether a new envelope is in the buffer. It stays there until the next poll."""
        if self._request is None:
            message = self._comm.Improbe(MPI.ANY_SOURCE, self._tag)
            if message is None:
                return False
            self._request = message.Irecv(self._buffer)
        if not self._request.Test():
            return False
        self._request = None
        return True

    def spin(self) -> bool:
        """Poll for some microseconds."""
        return any(self.poll() for _ in _SPINS)

    def close(self) -> None:
        pass


class StandingInbox(Inbox):
    """Keeps a receive posted, which halves the cost of a small message.

    It is for one host only. On MPICH 5.0 with UCX, a posted receive from any source stops
    delivering once messages have come both through shared memory and over the network.
    """

    def __init__(self, comm: MPI.Intracomm, tag: int, buffer: bytearray) -> None:
        self._receive = comm.Recv_init(buffer, MPI.ANY_SOURCE, tag)
        self._test = self._receive.Test
        self._is_posted = False

    def poll(self) -> bool:
        return self.spin((0,))

    def spin(self, tries: range | tuple[int] = _SPINS) -> bool:
        if not self._is_posted:
            self._is_posted = True
            self._receive.Start()
        test = self._test
        for _ in tries:
            if test():
                self._is_posted = False
                return True
        return False

    def close(self) -> None:
        if self._is_posted:
            self._receive.Cancel()
            self._receive.Wait()
        self._receive.Free()


def is_on_one_host(comm: MPI.Intracomm) -> bool:
    """Blocks until all ranks have called it."""
    neighbours = comm.Split_type(MPI.COMM_TYPE_SHARED)
    try:
        return neighbours.Get_size() == comm.Get_size()
    finally:
        neighbours.Free()
