"""Planted faults, for three ranks. Each has a mended twin, which `wrong=False` gives.

The report must name each line that is marked `# !`.
"""

import array
import inspect
import json
import sys
import time

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank = world.rank
after, before = (rank + 1) % 3, (rank - 1) % 3
LARGE = 1 << 18
FAULTS = {}
KEPT = []


def fault(status, *words, options=()):
    def enter(function):
        FAULTS[function.__name__] = function, status, words, options
        return function

    return enter


@fault(24, "rank 0 -> rank 2 -> rank 1 -> rank 0", "recv(source=2, tag=ANY_TAG)", "to send")
def all_receive_first(wrong):
    if not wrong:
        world.send(1, after)
    world.recv(source=before)  # !


@fault(24, "Send(dest=1, tag=0)", "to receive", "use Sendrecv or Isend")
def large_sends_in_a_ring(wrong):
    out, into = np.ones(LARGE), np.empty(LARGE)
    if wrong:
        world.Send(out, after)  # !
        world.Recv(into, before)
    else:
        world.Sendrecv(out, after, recvbuf=into, source=before)


@fault(24, "3 processes wait", "send(dest=1, tag=0)")
def large_pickles_in_a_ring(wrong):
    if wrong or rank:
        world.send(bytes(8 * LARGE), after)  # !
    world.recv(source=before)
    if not (wrong or rank):
        world.send(bytes(8 * LARGE), after)


@fault(24, "ssend(dest=1, tag=3)")
def synchronous_sends(wrong):
    (world.ssend if wrong else world.isend)(1, after, 3)  # !
    world.recv(source=before)


@fault(24, "Under -pisvc=d", options=["-pisvc=d"])
def hidden_by_buffering(wrong):
    if wrong:
        world.send(1, after)  # !
        world.recv(source=before)
    else:
        world.sendrecv(1, after, source=before)


@fault(24, "Wait(Isend(dest=1, tag=0))", options=["-pisvc=d"])
def wait_before_receive(wrong):
    request = world.Isend(b"x", after)  # !
    if wrong:
        request.Wait()  # !
    world.Recv(bytearray(1), before)
    request.Wait()


@fault(24, "Recv(source=0, tag=8)", "a message with source=0, tag=7 is there")
def wrong_tag(wrong):
    if rank == 0:
        world.Send(np.ones(2), 1, tag=7)  # !
    elif rank == 1:
        world.Recv(np.ones(2), 0, tag=7 + wrong)  # !
    world.Barrier()


@fault(24, "a message with source=0, tag=0 is there", "but rank 2 has finished")
def wrong_source(wrong):
    if rank == 0:
        world.send("x", 1)  # !
    elif rank == 1:
        world.recv(source=2 * wrong)  # !


@fault(24, "is there on communicator 'COMM_WORLD.Dup()'")
def wrong_communicator(wrong):
    copy = world.Dup()
    if rank == 0:
        copy.send("x", 1)  # !
    elif rank == 1:
        (world if wrong else copy).recv(source=0)  # !


@fault(24, "waits for rank 1 or rank 2 to send", "have finished")
def one_wildcard_too_many(wrong):
    if rank:
        world.send(rank, 0, tag=rank)
    else:
        for _ in range(2 + wrong):
            world.recv()  # !


@fault(24, "Probe(source=1, tag=4)")
def probe_for_nothing(wrong):
    if rank == 1:
        world.send(1, 0, tag=4 + wrong)
    elif rank == 0:
        world.Probe(1, 4)  # !
        world.recv(source=1)
    world.barrier()


@fault(24, "mprobe(source=ANY_SOURCE, tag=ANY_TAG)")
def probe_for_what_is_taken(wrong):
    if rank == 1:
        world.send(1, 0)
    elif rank == 0:
        for _ in range(1 + wrong):
            world.mprobe().recv()  # !


@fault(24, "Waitall(Irecv(source=1, tag=0))")
def two_receives_for_one_message(wrong):
    if rank == 1:
        world.Send(np.ones(1), 0)
    elif rank == 0:
        requests = [world.Irecv(np.ones(1), 1, 0) for _ in range(1 + wrong)]  # !
        MPI.Request.Waitall(requests)  # !


@fault(24, "waitany(irecv(source=1", "rank 1 or rank 2")
def wait_for_any_of_none(wrong):
    if rank == 0:
        requests = [world.irecv(source=source) for source in (1, 2)]
        MPI.Request.waitany(requests)  # !
    elif rank == 2 and not wrong:
        world.send(1, 0)
    world.Barrier()
    if rank == 1:
        world.send(1, 0)
    elif rank == 0:
        MPI.Request.waitall(requests)


@fault(24, "Waitsome(")
def wait_for_some_of_none(wrong):
    request = world.Irecv(np.ones(1), before, 1)
    world.Send(np.ones(1), after, 1 + wrong)
    MPI.Request.Waitsome([request])  # !


@fault(24, "sendrecv(dest=1, sendtag=1, source=2, recvtag=2)")
def exchange_with_wrong_tags(wrong):
    world.sendrecv(1, after, 1, source=before, recvtag=1 + wrong)  # !


@fault(24, "Sendrecv_replace(")
def exchange_the_wrong_way(wrong):
    world.Sendrecv_replace(np.ones(3), after, source=after if wrong else before)  # !


@fault(24, "rank 0 -> rank 0")
def receive_from_itself(wrong):
    if rank == 0:
        if not wrong:
            world.isend(1, 0)
        world.recv(source=0)  # !


@fault(24, "rank 0 and rank 1 in Barrier()", "rank 2 to join the call, but rank 2 has finished")
def barrier_without_one(wrong):
    if rank < 2 or not wrong:
        world.Barrier()  # !


@fault(24, "rank 0 in gather(root=0)")
def gather_on_the_root_alone(wrong):
    if rank == 0 or not wrong:
        world.gather(rank)  # !


@fault(24, "bcast(root=0)", "let rank 0 make the call too")
def broadcast_without_the_root(wrong):
    if rank or not wrong:
        world.bcast(1)  # !


@fault(24, "Allreduce()", "They wait in a cycle")
def receive_across_a_collective(wrong):
    if rank == 0 and wrong:
        world.recv(source=1)  # !
    world.Allreduce(MPI.IN_PLACE, np.ones(2))  # !
    if rank == 1:
        world.send(1, 0)
    elif rank == 0:
        world.recv(source=1)


@fault(24, "Wait(Ibarrier())")
def early_barrier_without_one(wrong):
    if rank or not wrong:
        world.Ibarrier().Wait()  # !


@fault(24, "communicator 'COMM_WORLD.Split()'", "waits for rank 2")
def in_a_split(wrong):
    half = world.Split(rank % 2)
    if rank == 0 or not wrong:
        half.allgather(rank)  # !
    world.Barrier()  # !


@fault(24, "Split()")
def split_without_one(wrong):
    if rank or not wrong:
        world.Split(0)  # !


@fault(24, "COMM_WORLD.Create_cart()")
def on_a_grid(wrong):
    grid = world.Create_cart([3], periods=[True])
    source, dest = grid.Shift(0, 1)
    grid.send(1, dest)
    grid.recv(source=dest if wrong else source)  # !


@fault(24, "COMM_WORLD.Split_type()", "COMM_WORLD.Create()")
def two_communicators_in_two_orders(wrong):
    first, second = world.Split_type(MPI.COMM_TYPE_SHARED), world.Create(world.group)
    for comm in (second, first) if wrong and rank else (first, second):
        comm.Barrier()  # !


@fault(24, "but rank 1 has finished")
def finalized_too_soon(wrong):
    if rank == 1 and wrong:
        MPI.Finalize()
    else:
        world.allreduce(1)  # !


@fault(32, "calls Barrier()", "calls Bcast(root=0)", "the same collective calls")
def different_collectives(wrong):
    if rank == 1 and wrong:
        world.Barrier()  # !
    else:
        world.Bcast(np.ones(4))  # !


@fault(32, "calls bcast(root=0)", "calls gather(root=0)")
def collectives_out_of_order(wrong):
    if rank == 2 and wrong:
        world.gather(1)  # !
    world.bcast(1)  # !


@fault(32, "calls Ibarrier()", "calls Barrier()")
def blocking_and_not(wrong):
    if rank and wrong:
        world.Barrier()  # !
    else:
        world.Ibarrier().Wait()  # !


@fault(32, "Bcast(root=0)", "the same root")
def different_roots(wrong):
    world.Bcast(np.ones(4), root=1 if wrong and rank else 0)  # !


@fault(32, "op=SUM", "op=MAX", "the same operator")
def different_operators(wrong):
    world.Allreduce(np.ones(4), np.ones(4), MPI.MAX if wrong and rank else MPI.SUM)  # !


@fault(32, "reduce(op=MIN, root=0)")
def different_operators_on_objects(wrong):
    world.reduce(rank, op=MPI.MIN if wrong and rank == 1 else MPI.MAX)  # !


@fault(32, "32 bytes of float64", "64 bytes of float64")
def broadcast_that_does_not_fit(wrong):
    world.Bcast(np.ones(4 if wrong and rank else 8))  # !


@fault(32, "16 bytes of float64", "24 bytes of float64")
def gather_with_a_short_share(wrong):
    world.Gather(np.ones(3 - (wrong and rank == 2)), np.ones((3, 3)))  # !


@fault(32, "sends", "8 bytes of float64", "with Gatherv", "The counts")
def counts_that_are_wrong(wrong):
    world.Gatherv(np.ones(1 if wrong else rank + 1), [np.ones(6), [1, 2, 3]])  # !


@fault(32, "int64", "float64", "the same type")
def broadcast_of_another_type(wrong):
    world.Bcast(np.ones(4, float if rank and wrong else np.int64))  # !


@fault(32, "sends     int64", "receives  float64", "tag 5")
def integers_as_floats(wrong):
    if rank == 0:
        world.Send(np.arange(4), 1, 5)  # !
    elif rank == 1:
        world.Recv(np.empty(4, float if wrong else np.int64))  # !


@fault(32, "float64", "float32")
def doubles_that_overflow_singles(wrong):
    if rank == 0:
        world.Send([np.ones(4), MPI.DOUBLE], 1)  # !
    elif rank == 1:
        world.Irecv(array.array("f" if wrong else "d", [0] * 4), 0).Wait()  # !


@fault(32, "int32", "float32")
def two_messages_swapped_late_in_a_loop(wrong):
    for step in range(20_000):
        kinds = "if" if rank == 0 or step != 19_000 or not wrong else "fi"
        for kind in kinds:
            if rank == 0:
                world.Send(np.empty(1, kind), 1)  # !
            elif rank == 1:
                world.Recv(np.empty(1, kind), 0)  # !


@fault(32, "a pickled object", "Receive it with recv()")
def pickle_into_numbers(wrong):
    if rank == 0:
        time.sleep(0.1)  # MPICH is at its most fragile if the receive comes first.
        world.send([1.0, 2.0], 1)  # !
    elif rank == 1 and wrong:
        world.Recv(np.empty(64), 0)  # !
    elif rank == 1:
        world.recv(source=0)


@fault(1, "rank 1 failed", "ZeroDivisionError")
def one_raises(wrong):
    world.allreduce(1 / (1 - (wrong and rank == 1)))  # !


# The report is that of whichever rank fails first.
@fault(1, " failed\n", "KeyError")
def all_raise(wrong):
    world.barrier()
    {False: 1}[wrong]  # !


@fault(1, "rank 2 failed", "Exception")
def no_such_rank(wrong):
    world.sendrecv(1, rank + 1 if wrong else after, source=before)  # !


@fault(24, "reduce(root=0)", "but rank 1 has finished")
def one_skips_the_first_reduction(wrong):
    if rank != 1 or not wrong:
        world.reduce(1)  # !


@fault(7, "rank 1 called sys.exit(7)", "but rank 1 has finished")
def one_exits(wrong):
    if rank == 1 and wrong:
        sys.exit(7)  # !
    world.Barrier()  # !


@fault(1, "rank 1 failed", "FileNotFoundError", "but rank 1 has finished")
def one_raises_before_a_finally(wrong):
    try:
        if rank == 1 and wrong:
            open("there is no such file").close()  # !
        world.Barrier()  # !
    finally:
        if wrong:
            MPI.Finalize()


@fault(24, "neighbor_allgather()", "recv(source=1")
def one_skips_its_neighbours(wrong):
    ring = world.Create_cart([3], [True])
    if rank == 0 and wrong:
        ring.recv(source=1)  # !
    ring.neighbor_allgather(rank)  # !


@fault(32, "op=SUM", "op=MAX")
def operators_with_cffi_loaded(wrong):
    import cffi

    (ffi := cffi.FFI()).cdef("int abs(int);")
    library = ffi.dlopen(None)
    world.allreduce(library.abs(rank), MPI.MAX if wrong and rank else MPI.SUM)  # !
    KEPT.append(library)


def described(function, status, words, options):
    lines, first = inspect.getsourcelines(function)
    marked = [number for number, line in enumerate(lines, first) if line.endswith("# !\n")]
    return {"status": status, "words": words, "options": options, "lines": marked}


if sys.argv[1] == "list":
    print(json.dumps({name: described(*facts) for name, facts in FAULTS.items()}))
elif sys.argv[1] == "mended":
    for name in sys.argv[2:]:
        FAULTS[name][0](False)
        world.Barrier()
else:
    print(f"rank {rank} began at {time.time()}")
    world.Barrier()
    FAULTS[sys.argv[1]][0](True)
