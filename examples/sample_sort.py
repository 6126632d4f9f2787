"""Sorts numbers that are spread over a team. Run: pypilot run -n 4 sample_sort.py [COUNT]"""

import sys

import numpy as np

import pypilot as pi


def sort(team, count=100_000):
    everything = np.random.default_rng(1).random(count if team.index == 0 else 0)
    mine = np.sort(team.scatter(np.array_split(everything, team.size)))
    samples = np.concatenate(team.allgather(mine[:: len(mine) // 100 + 1]))
    borders = np.quantile(samples, np.arange(1, team.size) / team.size)
    runs = team.alltoall(np.split(mine, mine.searchsorted(borders)))
    pieces = team.gather(np.sort(np.concatenate(runs), kind="stable"))
    if team.index == 0:
        print("the deciles are", *np.concatenate(pieces)[np.arange(1, 10) * count // 10].round(6))


pi.spmd(sort, *map(int, sys.argv[1:]))
