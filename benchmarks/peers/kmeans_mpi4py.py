"""The twin of examples/kmeans.py."""

import sys

import numpy as np
from mpi4py import MPI


def cluster(comm, count=20_000, rounds=20):
    everything = np.random.default_rng(1).normal(size=(count if comm.rank == 0 else 0, 2))
    points = comm.scatter(np.array_split(everything, comm.size))
    centres = comm.bcast(everything[:8])
    for _ in range(rounds):
        nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        sums = np.array([np.bincount(nearest, weights, 8) for weights in (*points.T, None)])
        comm.Allreduce(MPI.IN_PLACE, sums)
        centres = (sums[:2] / sums[2]).T
    if comm.rank == 0:
        print("the clusters hold", *sums[2].astype(int))


cluster(MPI.COMM_WORLD, *map(int, sys.argv[1:]))
