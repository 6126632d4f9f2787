"""Makes each call of a team, and then runs $THEN on MAIN."""

import os

import numpy as np

import pypilot as pi


def work(team):
    for root in range(team.size):
        for value in (root, bytes(4050), np.arange(5000.0)):
            team.broadcast(value, root=root)
    team.scatter(list(range(team.size)) if team.index == 0 else None)
    team.allgather(team.alltoall([team.gather(1)] * team.size))
    team.allreduce([team.index], op=lambda first, second: first + second)
    team.allreduce(np.ones(50_000))
    team.scan(team.shift(1))
    if team.index == 0:
        exec(os.environ.get("THEN", ""))


pi.spmd(work)
