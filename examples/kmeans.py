"""Finds eight clusters among points. Run: pypilot run -n 4 kmeans.py [POINTS] [ROUNDS]"""

import sys

import numpy as np

import pypilot as pi


def cluster(team, count=20_000, rounds=20):
    everything = np.random.default_rng(1).normal(size=(count if team.index == 0 else 0, 2))
    points = team.scatter(np.array_split(everything, team.size))
    centres = team.broadcast(everything[:8])
    for _ in range(rounds):
        nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        sums = np.array([np.bincount(nearest, weights, 8) for weights in (*points.T, None)])
        team.allreduce(sums, out=sums)
        centres = (sums[:2] / sums[2]).T
    if team.index == 0:
        print("the clusters hold", *sums[2].astype(int))


pi.spmd(cluster, *map(int, sys.argv[1:]))
