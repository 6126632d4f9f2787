"""The twin of examples/conjugate_gradient.py. Each rank has a band of rows."""

import sys

import numpy as np
from mpi4py import MPI


def solve(comm, side=100):
    up, down = comm.Create_cart([comm.size]).Shift(0, 1)
    source = np.full((side, side), 1 / (side + 1) ** 2)
    u = np.pad(comm.scatter(np.array_split(source, comm.size)), 1)
    p = u[1:-1, 1:-1]
    x, r = np.zeros_like(p), p.copy()
    first = squares = comm.allreduce(float(np.vdot(r, r)))
    while squares > 1e-20 * first:
        comm.Sendrecv(u[1], up, recvbuf=u[-1], source=down)
        comm.Sendrecv(u[-2], down, recvbuf=u[0], source=up)
        q = 4 * p - u[:-2, 1:-1] - u[2:, 1:-1] - u[1:-1, :-2] - u[1:-1, 2:]
        step = squares / comm.allreduce(float((p * q).sum()))
        x += step * p
        r -= step * q
        before, squares = squares, comm.allreduce(float(np.vdot(r, r)))
        p[:] = r + squares / before * p
    peak = comm.reduce(x.max(), MPI.MAX)
    if comm.rank == 0:
        print(f"the solution peaks at {peak:.7f}")


solve(MPI.COMM_WORLD, *map(int, sys.argv[1:]))
