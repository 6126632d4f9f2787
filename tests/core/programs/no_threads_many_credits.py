"""MAIN reads so much that its credits fill MPI's room, while their writer is outside MPI."""

import mpi4py
from progress_files import compute_until, mark

import pypilot as pi

mpi4py.rc.thread_level = "single"


def write():
    for channel in channels:
        for number in range(60):
            channel.write("%d", number)
    ready.write("%d", 0)
    mark("written")
    compute_until("read")


pilot = pi.configure()
writer = pilot.process(write)
*channels, ready = [pilot.channel(writer, pi.MAIN) for _ in range(9)]
with pilot.start():
    ready.read("%d")
    compute_until("written")
    print(sum(channel.read("%d") for channel in channels for _ in range(60)))
    mark("read")
