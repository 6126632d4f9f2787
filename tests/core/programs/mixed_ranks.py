"""Rank 1 echoes without the compiled code, or without its calls to MPI."""

import os
import sys

if os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "1":
    if sys.argv[1] == "plain":
        os.environ["PYPILOT_PLAIN"] = "1"
    else:
        from mpi4py import MPI

        MPI.get_vendor = lambda: ("Other MPI", (1, 0, 0))

import numpy as np

import pypilot as pi

FORMAT = "%d %s %^lf %o"
SIZES = [0, 100, 512, 10_000] * 40


def path():
    from pypilot._transport.mpi import best_mailbox

    return best_mailbox()[1]


def echo():
    for values in out.messages(FORMAT):
        back.write(FORMAT, *values)
    back.write("%s", path())


pilot = pi.configure()
worker = pilot.process(echo)
out, back = pilot.channel(pi.MAIN, worker), pilot.channel(worker, pi.MAIN)
with pilot.start():
    for size in SIZES:
        values = (size, "é" * size, np.arange(float(size)), {"size": size})
        out.write(FORMAT, *values)
        np.testing.assert_equal(back.read(FORMAT), values)
    out.close()
    print(path(), back.read("%s"), sep="\n")
