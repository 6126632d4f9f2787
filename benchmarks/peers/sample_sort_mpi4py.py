"""The twin of examples/sample_sort.py."""

import sys

import numpy as np
from mpi4py import MPI


def sort(comm, count=100_000):
    everything = np.random.default_rng(1).random(count if comm.rank == 0 else 0)
    mine = np.sort(comm.scatter(np.array_split(everything, comm.size)))
    samples = np.concatenate(comm.allgather(mine[:: len(mine) // 100 + 1]))
    borders = np.quantile(samples, np.arange(1, comm.size) / comm.size)
    runs = comm.alltoall(np.split(mine, mine.searchsorted(borders)))
    pieces = comm.gather(np.sort(np.concatenate(runs), kind="stable"))
    if comm.rank == 0:
        print("the deciles are", *np.concatenate(pieces)[np.arange(1, 10) * count // 10].round(6))


sort(MPI.COMM_WORLD, *map(int, sys.argv[1:]))
