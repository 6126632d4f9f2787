"""Exchanges messages under one of mpi4py's settings, and prints the thread level."""

import sys

import mpi4py
import numpy as np

import pypilot as pi

if sys.argv[1:]:
    mpi4py.rc.thread_level = sys.argv[1]
    mpi4py.rc.recv_mprobe = False


def work():
    for number in range(200):
        channel.write("%^lf", np.full(number * 9, 1.0))
    channel.close()


pilot = pi.configure()
channel = pilot.channel(pilot.process(work), pi.MAIN)
with pilot.start():
    from mpi4py import MPI

    levels = ["single", "funneled", "serialized", "multiple"]
    level = next(
        name for name in levels if getattr(MPI, f"THREAD_{name.upper()}") == MPI.Query_thread()
    )
    print(level, pilot.allows_threads, sum(row.sum() for row in channel.messages("%^lf")))
