"""MAIN sends numbers and arrays, which a worker prints and answers: `counts.py HOW_MANY`."""

import os
import resource
import signal
import sys

import numpy as np

import pypilot as pi

CHANGE = os.environ.get("CHANGE", "")


def work():
    for number, array in out.messages("%d %^lf"):
        print(number, array.sum())
        if CHANGE == "call" and number == 2:
            back.write("%lf", number)
        if CHANGE == "end" and number == 2:
            return
        back.write("%d", -7 if CHANGE == "value" and number == 2 else number + 100)


pilot = pi.configure()
if CHANGE == "full disk":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))
worker = pilot.process(work, name="worker")
out = pilot.channel(pi.MAIN, worker, "renamed" if CHANGE == "graph" else "out")
back = pilot.channel(worker, pi.MAIN, "back")
with pilot.start():
    for number in range(int(sys.argv[1])):
        out.write("%d %^lf", number, np.full(1000 if number % 2 else 400, number))
        back.read("%d")
    out.close()
