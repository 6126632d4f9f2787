import numpy as np

import pypilot as pi


def work(team):
    grid = team.grid(9)
    u = grid.scatter(np.ones(9))
    grid.exchange(u)
    team.allreduce(np.full(10**5, team.index + 1.0), "max")
    team.shift(team.index + 0.5)
    return team.reduce(7)


print(pi.spmd(work))
