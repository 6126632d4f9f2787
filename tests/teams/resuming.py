"""A solver that saves at every step, and is killed at a random moment in its first launches.

Usage: resuming.py FOLDER STEPS KILLS. Member 0 prints a digest of the result.
"""

import hashlib
import os
import random
import signal
import sys
import time

import numpy as np

import pypilot as pi


def solve(team, path, steps, kills):
    launch = int(os.environ.get("PYPILOT_RESTART", "0"))
    grid = team.grid((400, 300), periodic=True)
    noise = np.random.default_rng(team.index)
    step, u, noise = team.load(path, (0, grid.scatter(np.eye(400, 300)), noise))
    first, chance = step, random.Random(launch)
    while step < steps:
        began = time.perf_counter()
        grid.exchange(u)
        new = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        u[grid.inner] = new / team.allreduce(new.max(), "max") + noise.random()
        step += 1
        team.save(path, (step, u, noise))
        if launch < kills and step == first + 1 and team.index == chance.randrange(team.size):
            # Most of a step is its save. Nothing handles this signal, so it kills at once.
            seconds = (time.perf_counter() - began) * chance.random()
            signal.setitimer(signal.ITIMER_REAL, seconds + 1e-6)
        if launch < kills and step == first + 4:
            time.sleep(60)
    if (whole := grid.gather(u)) is not None:
        print(hashlib.sha256(whole).hexdigest())
        print(f"resumed at step {first}", file=sys.stderr)


pi.spmd(solve, sys.argv[1], *map(int, sys.argv[2:]))
