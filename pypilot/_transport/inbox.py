"""Receives envelopes from any rank, one at a time, into one buffer.

The buffer holds the largest envelope, since Open MPI writes past one that is too small.
"""

from mpi4py import MPI

_SPINS = range(100)


class Inbox:
    """Looks for an envelope, and only then receives it."""

    def __init__(self, comm: MPI.Intracomm, tag: int, size: int) -> None:
        self._comm = comm
        self._tag = tag
        self.buffer = bytearray(size)
        # The reader sets this when it has what the buffer holds. So an exception from a signal
        # handler, between the poll and that moment, loses nothing.
        self.is_emptied = True
        self._request = MPI.Request()

    def poll(self) -> bool:
        """Return whether an envelope is in the buffer."""
        if self.is_emptied:
            message = self._comm.Improbe(MPI.ANY_SOURCE, self._tag)
            if message is None:
                return False
            self._request = message.Irecv(self.buffer)
            self.is_emptied = False
        return self._request.Test()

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

    def __init__(self, comm: MPI.Intracomm, tag: int, size: int) -> None:
        super().__init__(comm, tag, size)
        self._receive = comm.Recv_init(self.buffer, MPI.ANY_SOURCE, tag)
        self._test = self._receive.Test

    def poll(self) -> bool:
        return self.spin((0,))

    def spin(self, tries: range | tuple[int] = _SPINS) -> bool:
        if self.is_emptied:
            self.is_emptied = False
            self._receive.Start()
        test = self._test
        for _ in tries:  # noqa: SIM110
            if test():
                return True
        return False

    def close(self) -> None:
        if not self.is_emptied and not self._test():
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
