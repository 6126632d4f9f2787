"""Prints the seconds of a round trip, and what came back: `round_trips.py LENGTH ROUNDS`."""

import sys
import time

import numpy as np

import pypilot as pi


def echo():
    for value in out.messages(fmt):
        back.write(fmt, value)


pilot = pi.configure()
length, rounds = map(int, sys.argv[1:])
fmt, value = ("%lf", 1.5) if length == 1 else ("%^lf", np.arange(float(length)))
worker = pilot.process(echo)
out, back = pilot.channel(pi.MAIN, worker), pilot.channel(worker, pi.MAIN)
with pilot.start():
    out.write(fmt, value)
    back.read(fmt)
    began = time.perf_counter()
    for _ in range(rounds):
        out.write(fmt, value)
        value = back.read(fmt)
    print((time.perf_counter() - began) / rounds, np.sum(value))
    out.close()
