"""MAIN selects over four workers, and the run ends in the way that the argument names."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import pypilot as pi
from pypilot._trace.read.files import read_trace


def once(condition):
    while not condition(read_trace(Path("pilot.trace"))):
        time.sleep(0.02)


def all_wait(trace):
    return all(lane.stop > lane.first for lane in trace.lanes)


def work(index):
    if how == "cycles":
        across[index ^ 1].read("%d")
    results[index].write("%d", index)
    if how == "raise" and index in (1, 2):
        Path(f"ready {index}").touch()
        while not Path(f"ready {3 - index}").exists():
            time.sleep(0.001)
        raise ValueError(f"bad {index}")
    if how == "segfault" and index == 2:
        once(all_wait)
        ctypes.string_at(0)
    if how == "hang" and index == 2:
        once(lambda trace: len(trace.calls) == 4 + 3 + 9)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)
    orders[index].read("%d")


pilot = pi.configure()
how = sys.argv[1]
workers = [pilot.process(work, index, name=f"worker {index}") for index in range(4)]
orders = [pilot.channel(pi.MAIN, w, name=f"to {w.name}") for w in workers]
results = [pilot.channel(w, pi.MAIN, name=f"from {w.name}") for w in workers]
across = [pilot.channel(w, workers[n ^ 1], name=f"across {n}") for n, w in enumerate(workers)]
ready = pilot.selector(results, name="ready")
with pilot.start():
    for _ in range(4 if how == "after" else 5):
        results[ready.select()].read("%d")
    for channel in orders:
        channel.write("%d", 0)
raise LookupError("after the block")
