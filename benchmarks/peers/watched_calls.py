"""Times plain mpi4py calls on two ranks, and prints the seconds for one of each, as JSON."""

import json
import statistics
import time

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD
other = 1 - comm.rank
small, total, large = np.ones(1), np.empty(1), np.ones(2**17)


def round_trip(send, receive):
    first, second = (send, receive) if comm.rank == 0 else (receive, send)
    return lambda: (first(), second())


def exchange():
    MPI.Request.Waitall([comm.Irecv(total, other), comm.Isend(small, other)])


CALLS = {
    "A round trip of one double, by Send and Recv": round_trip(
        lambda: comm.Send(small, other), lambda: comm.Recv(small, other)
    ),
    "A round trip of an integer, by send and recv": round_trip(
        lambda: comm.send(1, other), lambda: comm.recv(source=other)
    ),
    "An exchange of one double, by Irecv, Isend and Waitall": exchange,
    "Allreduce of one double": lambda: comm.Allreduce(small, total),
    "allreduce of a float": lambda: comm.allreduce(1.0),
    "A round trip of 1 MiB": round_trip(
        lambda: comm.Send(large, other), lambda: comm.Recv(large, other)
    ),
}


def seconds_of(call, count):
    comm.Barrier()
    began = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - began) / count


times = {}
for title, call in CALLS.items():
    # Each turn is long enough to hold some of the work of the watch's thread.
    count = comm.bcast(int(0.1 / seconds_of(call, 200)))
    times[title] = statistics.median(seconds_of(call, count) for _ in range(3))
if comm.rank == 0:
    print(json.dumps(times))
