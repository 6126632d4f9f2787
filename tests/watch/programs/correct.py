"""Correct programs for three ranks, which all look wrong in some way. None may be accused."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import time

import numpy as np
from mpi4py import MPI
from mpi4py.futures import MPICommExecutor
from mpi4py.util import pkl5

rank = MPI.COMM_WORLD.rank
after, before = (rank + 1) % 3, (rank - 1) % 3
# A deadlock would have been reported by then.
LONG = 1.1


def slow_rank(comm):
    time.sleep(LONG * (rank == 0))
    requests = [comm.irecv(source=before), comm.issend(rank, after)]
    assert MPI.Request.waitall(requests)[0] == before


def finished_share(comm):
    """Rank 1 has done its part of each call, and waits for rank 0, which waits for rank 2."""
    time.sleep(LONG * (rank == 2))
    if rank == 0:
        requests = [comm.Irecv(np.empty(1), source) for source in (1, 2)]
        MPI.Request.Waitall([*requests, comm.isend(1, 1, tag=5)])
        comm.send(2, 1, tag=6)
    else:
        comm.Send(np.ones(1), 0)
    if rank == 1:
        assert [comm.recv(source=0, tag=tag) for tag in (6, 5)] == [2, 1]


def message_in_transit(comm):
    """The sender is stopped in the middle of a large message, as if the network were slow."""
    pids = comm.allgather(os.getpid())
    if rank == 0:
        request = comm.Isend(np.ones(1 << 22), 1)
        comm.recv(source=1)
        request.Wait()
    elif rank == 1:
        comm.recv(source=2)
        comm.Recv(np.empty(1 << 22), 0)
        comm.send(1, 0)
    else:
        time.sleep(0.6)
        os.kill(pids[0], signal.SIGSTOP)
        comm.send(1, 1)
        time.sleep(LONG)
        os.kill(pids[0], signal.SIGCONT)


def another_thread_sends(comm):
    timer = threading.Timer(LONG, comm.send, (1, after))
    timer.start()
    comm.recv(source=before)
    timer.join()


class SlowToPickle:
    def __reduce__(self):
        time.sleep(LONG)
        return int, ()


def slow_pickling(comm):
    comm.send(SlowToPickle(), after)
    comm.recv(source=before)


def cancelled(comm):
    request = comm.Irecv(np.empty(1, "f"), before)
    request.Cancel()
    request.Wait()
    comm.Barrier()
    comm.Sendrecv(np.ones(1), after, recvbuf=np.empty(1), source=before)


def persistent(comm):
    requests = [comm.Send_init(np.ones(1, "i"), after), comm.Recv_init(np.empty(1), before)]
    requests[0].Start()
    comm.Recv(np.empty(1, "i"), before)
    requests[1].Start()
    comm.Send(np.ones(1), after)
    MPI.Request.Waitall(requests)


def one_sided(comm):
    window = MPI.Win.Allocate(8, comm=comm)
    if rank == 0:
        window.Lock(1)
        time.sleep(LONG)
        window.Put(np.ones(1), 1)
        window.Unlock(1)
    comm.Barrier()
    window.Free()


def first_reduction(comm):
    """Rank 1 comes to it only once a send that rank 0 has left under way is done."""
    values, request = np.ones(1 << 20), MPI.REQUEST_NULL
    if rank == 0:
        request = comm.Isend([values, 1, every_other := strided(len(values) // 2)], 1)
        every_other.Free()
    elif rank == 1:
        comm.Recv(values, 0)
    assert comm.allreduce(1) == 3
    request.Wait()
    # Only one member loses track of this one.
    other = comm.Dup()
    time.sleep(0.25)  # By then the hub has heard of it from all members.
    assert (rank or other.handle) and other.scan(1) == rank + 1


def strided(count):
    return MPI.DOUBLE.Create_vector(count, 1, 2).Commit()


def types_that_match(comm):
    pair = MPI.DOUBLE.Create_contiguous(2).Commit()
    for out, into in [
        ([np.ones(2), pair], np.empty(2)),
        (np.ones(2), [np.empty(2), 1, pair]),
        ([np.ones(2), MPI.BYTE], np.empty(2)),
        (np.ones(2), bytearray(16)),
        ([np.ones(2, "q"), MPI.LONG_LONG], [np.empty(4, "i"), MPI.INT64_T]),
        (np.ones(0, "i"), np.empty(2)),
        ([np.ones(2, "i"), 0], np.empty(2)),
        ([None, 0, MPI.INT], np.empty(2)),
    ]:
        comm.Sendrecv(out, after, recvbuf=into, source=before)
    comm.Bcast([np.ones(4), 2, pair] if rank else np.ones(4))
    comm.Bcast([np.ones(4 + rank), (3, rank), MPI.DOUBLE])
    comm.Gather(np.ones(2) if rank else MPI.IN_PLACE, [np.ones(9), 2])
    comm.Scatterv([np.ones(6), ([1, 2, 3], [0, 1, 3])], np.ones(rank + 1))
    comm.Allgatherv(np.ones(rank), [np.ones(3), [0, 1, 2], [0, 0, 1], MPI.DOUBLE])
    comm.Alltoallv([np.ones(6), [1, 2, 3]], [np.ones(3 * rank + 3), [rank + 1] * 3])
    comm.Reduce(np.ones(2), None if rank else np.ones(2))
    comm.Gather([np.ones(3, "i"), MPI.WCHAR], [np.ones(9, "i"), 3, MPI.WCHAR])
    comm.Gather([np.ones(3, "i"), MPI.WCHAR], [np.ones(9, "i"), 12, MPI.BYTE])
    comm.Barrier() if rank else comm.barrier()
    (comm.Clone() if rank else comm.Dup()).Free()
    pair.Free()


def ended_out_of_order(comm):
    requests = [comm.Irecv(np.empty(1, "i")), comm.Irecv(np.empty(1), before, 0)]
    for kind in "idf":
        comm.Send(np.ones(1, kind), after)
    comm.Recv(np.empty(1, "f"), before)
    requests[1].Wait()
    MPI.Request(requests[0]).Wait()


def one_status_for_all(comm):
    requests = [comm.Irecv(np.empty(1, kind), before) for kind in "id"]
    comm.Send(np.ones(1, "i"), after, 1)
    comm.Send(np.ones(1), after, 2)
    MPI.Request.Waitall(requests, [MPI.Status()] * 2)


def caught_errors(comm):
    if rank == 0:
        for call in (lambda: comm.send(lambda: 0, 1), lambda: comm.Bcast("text")):
            try:
                call()
            except Exception:
                continue
    comm.Barrier()
    comm.Sendrecv(np.ones(1), after, recvbuf=np.empty(1), source=before)


def through_pkl5(comm):
    wrapped = pkl5.Intracomm(comm)
    assert wrapped.sendrecv(np.ones(1 << 16), after, source=before).sum() == 1 << 16
    assert wrapped.allgather(wrapped.bcast(rank)) == [0] * 3
    MPI.Comm.Barrier(comm) if rank else comm.Barrier()


def futures(comm):
    with MPICommExecutor(comm) as executor:
        if executor:
            assert list(executor.map(time.sleep, [LONG, 0, 0])) == [None] * 3


def library():
    with open("/proc/self/maps") as mappings:
        return ctypes.CDLL(next(line.split()[-1] for line in mappings if "/libmpi.so" in line))


def raw_handle(comm):
    if rank:
        comm.Barrier()
    else:
        library().MPI_Barrier(ctypes.c_void_p(comm.handle))
    time.sleep(LONG * (rank == 2))
    comm.Bcast(np.ones(1))


def ways_to_give_a_buffer(comm):
    for start, spec in [
        (0, lambda into: into),
        (0, lambda into: [into, MPI.DOUBLE]),
        (0, lambda into: [into, 3]),
        (0, lambda into: (into, 2, "d")),
        (0, lambda into: [into, 2, MPI.DOUBLE]),
        (1, lambda into: [into, (2, 1), MPI.DOUBLE]),
        (1, lambda into: [into, 2, 1, MPI.DOUBLE]),
    ]:
        into, status = np.zeros(4), MPI.Status()
        comm.Sendrecv(np.ones(2), after, recvbuf=spec(into), source=before, status=status)
        assert list(np.flatnonzero(into)) == [start, start + 1]
        assert status.Get_count(MPI.DOUBLE) == status.Get_elements(MPI.DOUBLE) == 2
    with contextlib.suppress(BufferError):
        comm.Irecv(np.empty(2, np.dtype(float).newbyteorder()), before)
        raise AssertionError("mpi4py refuses the other byte order")


def neighbours(comm):
    line = comm.Create_cart([3], [False])
    assert line.neighbor_alltoall([rank, rank])[0] == (rank - 1 if rank else None)
    line.Neighbor_allgather(np.ones(2), np.ones(4))
    line.Ineighbor_alltoall(sendbuf=np.ones(2), recvbuf=np.ones(2)).Wait()


def native_through_cffi(_):
    import cffi

    global native
    is_open_mpi, ffi = MPI.get_vendor()[0] == "Open MPI", cffi.FFI()
    ffi.cdef(f"int MPI_Barrier({'void *' if is_open_mpi else 'int'});")
    ffi.cdef("extern char ompi_mpi_comm_world[1];")
    native, world = ffi.dlopen(library()._name), MPI.COMM_WORLD
    handle = native.ompi_mpi_comm_world if is_open_mpi else 0x44000000
    native.MPI_Barrier(handle) if rank == 1 else world.Barrier()
    world.Gather(np.ones(1), np.ones(3))
    world.bcast(1)


def native_world(_):
    """Native code names COMM_WORLD by itself, so nothing shows that it has been given it."""
    global native
    native, world = library(), MPI.COMM_WORLD
    is_open_mpi = MPI.get_vendor()[0] == "Open MPI"
    handle = ctypes.cast(native.ompi_mpi_comm_world, ctypes.c_void_p) if is_open_mpi else 0x44000000
    native.MPI_Barrier(handle) if rank == 1 else world.Barrier()
    time.sleep(LONG * (rank == 2))
    world.Gather(np.ones(1), np.ones(3))
    world.bcast(1)


for name in sys.argv[1:]:
    own = MPI.COMM_WORLD.Dup()
    globals()[name](own)
    own.Free()
