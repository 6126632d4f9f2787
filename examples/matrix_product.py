"""A matrix's power, on a process grid. Run: pypilot run -n 4 matrix_product.py [N] [POWER]"""

import sys

import numpy as np

import pypilot as pi


def raise_to(team, n=120, power=4):
    grid = team.grid((n, n), halo=0)
    i, j = np.ogrid[grid.slices]
    block = ((i * j + i) % 7) / (3 * n)
    columns = np.vstack(grid.along(0).allgather(block))
    for _ in range(power - 1):
        block = np.hstack(grid.along(1).allgather(block)) @ columns
    norm = team.allreduce((block**2).sum()) ** 0.5
    if team.index == 0:
        print(f"the norm is {norm:.6e}")


pi.spmd(raise_to, *map(int, sys.argv[1:]))
