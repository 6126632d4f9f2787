"""Lets a hot plate cool through its edges. Run: pypilot run -n 4 heat.py [SIDE] [STEPS]"""

import sys

import numpy as np

import pypilot as pi


def cool(team, side=100, most_steps=2000):
    grid = team.grid((side, side))
    u = grid.scatter(np.ones((side, side)))
    for _ in range(most_steps):
        grid.exchange(u)
        new = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        change = team.allreduce(abs(new - u[grid.inner]).max(), "max")
        u[grid.inner] = new
        if change < 1e-6:
            break
    plate = grid.gather(u)
    if team.index == 0:
        print(f"mean temperature {plate.mean():.9f}, last change {change:.3e}")


pi.spmd(cool, *map(int, sys.argv[1:]))
