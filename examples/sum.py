"""Adds the squares below a million. Every process, MAIN too, takes a share."""

import numpy as np

import pypilot as pi


def share(index: int) -> float:
    x = np.arange(index, 10**6, pilot.size, dtype=float)
    return x @ x


def work(index: int) -> None:
    total.write("%+/lf", share(index))


pilot = pi.configure()
workers = [pilot.process(work, i) for i in range(1, pilot.size)]
total = pilot.reducer(workers, pi.MAIN)

with pilot.start():
    print(total.reduce("%+/lf", own=share(0)))
