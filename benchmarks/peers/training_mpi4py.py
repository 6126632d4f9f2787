"""The twin of examples/training.py."""

import sys

import numpy as np
from mpi4py import MPI


def train(comm, width=32, steps=200, count=256):
    random = np.random.default_rng(1)
    x = random.normal(size=(count, width))[comm.rank :: comm.size]
    y = np.sin(x.sum(axis=1, keepdims=True) / width**0.5)
    weights = [random.normal(size=(width, n)) / width**0.5 for n in (width, 1)]
    for _ in range(steps):
        hidden = np.tanh(x @ weights[0])
        error = hidden @ weights[1] - y
        slopes = [x.T @ (error * weights[1].T * (1 - hidden**2)), hidden.T @ error]
        for slope in slopes:
            comm.Allreduce(MPI.IN_PLACE, slope)
        for layer, slope in zip(weights, slopes, strict=True):
            layer -= slope * (0.02 / count)
    loss = comm.allreduce((error**2).sum()) / count
    if comm.rank == 0:
        print(f"the loss is {loss:.6f}")


train(MPI.COMM_WORLD, *map(int, sys.argv[1:]))
