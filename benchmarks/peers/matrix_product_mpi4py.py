"""The twin of examples/matrix_product.py."""

import sys

import numpy as np
from mpi4py import MPI


def raise_to(comm, n=120, power=4):
    grid = comm.Create_cart(MPI.Compute_dims(comm.size, 2))
    column, row = grid.Sub([True, False]), grid.Sub([False, True])
    i, j = np.ix_(*(np.array_split(np.arange(n), it.size)[it.rank] for it in (column, row)))
    block = ((i * j + i) % 7) / (3 * n)
    columns, rows = np.empty((n, j.size)), np.empty((n, i.size))
    column.Allgatherv(block, (columns, column.allgather(block.size)))
    counts, block = row.allgather(block.size), block.T.copy()
    for _ in range(power - 1):
        row.Allgatherv(block, (rows, counts))
        block = columns.T @ rows
    norm = comm.allreduce((block**2).sum()) ** 0.5
    if comm.rank == 0:
        print(f"the norm is {norm:.6e}")


raise_to(MPI.COMM_WORLD, *map(int, sys.argv[1:]))
