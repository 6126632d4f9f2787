"""The twin of examples/heat.py. Each rank has a band of rows."""

import sys

import numpy as np
from mpi4py import MPI


def cool(comm, side=100, most_steps=2000):
    up, down = comm.Create_cart([comm.size]).Shift(0, 1)
    u = np.pad(comm.scatter(np.array_split(np.ones((side, side)), comm.size)), 1)
    change = np.empty(1)
    for _ in range(most_steps):
        comm.Sendrecv(u[1], up, recvbuf=u[-1], source=down)
        comm.Sendrecv(u[-2], down, recvbuf=u[0], source=up)
        new = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        change[0] = abs(new - u[1:-1, 1:-1]).max()
        comm.Allreduce(MPI.IN_PLACE, change, MPI.MAX)
        u[1:-1, 1:-1] = new
        if change[0] < 1e-6:
            break
    bands = comm.gather(u[1:-1, 1:-1])
    if comm.rank == 0:
        print(f"mean temperature {np.vstack(bands).mean():.9f}, last change {change[0]:.3e}")


cool(MPI.COMM_WORLD, *map(int, sys.argv[1:]))
