"""Solves Poisson's equation on a square. Run: pypilot run -n 4 conjugate_gradient.py [SIDE]"""

import sys

import numpy as np

import pypilot as pi


def solve(team, side=100):
    grid = team.grid((side, side))
    u = grid.scatter(np.full((side, side), 1 / (side + 1) ** 2))
    p = u[grid.inner]
    x, r = np.zeros_like(p), p.copy()
    first = squares = team.allreduce(np.vdot(r, r))
    while squares > 1e-20 * first:
        grid.exchange(u)
        q = 4 * p - u[:-2, 1:-1] - u[2:, 1:-1] - u[1:-1, :-2] - u[1:-1, 2:]
        step = squares / team.allreduce((p * q).sum())
        x += step * p
        r -= step * q
        before, squares = squares, team.allreduce(np.vdot(r, r))
        p[:] = r + squares / before * p
    peak = team.reduce(x.max(), "max")
    if team.index == 0:
        print(f"the solution peaks at {peak:.7f}")


pi.spmd(solve, *map(int, sys.argv[1:]))
