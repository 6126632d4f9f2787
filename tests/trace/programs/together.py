"""A team whose last member is slow, a queue, and two writes that overlap."""

import sys
import time

import numpy as np

import pypilot as pi


def work(index):
    for _ in jobs:
        time.sleep(0.01)
    if index == 2 and "absent" in sys.argv:
        return
    for step in range(3):
        time.sleep(0.3 if (index, step) == (2, 1) else 0.01)
        team.allreduce(index)
    team.shift(index)
    if index < 2:
        with swap[index].writing("%^lf", np.zeros(10_000)):
            swap[1 - index].read("%^lf")


pilot = pi.configure()
workers = [pilot.process(work, index, name=f"solver {index}") for index in range(3)]
team = pilot.team(workers, name="solvers")
jobs = pilot.queue(pi.MAIN, workers, carries=str, capacity=2, name="jobs")
swap = [pilot.channel(workers[n], workers[1 - n], name=f"edge {n}") for n in range(2)]
with pilot.start():
    for number in range(9):
        jobs.send(f"job {number}")
    jobs.close()
