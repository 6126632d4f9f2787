import os

from progress_files import compute_until, mark

import pypilot as pi

pilot = pi.configure()


def write():
    for channel in channels:
        for _ in range(60):
            channel.write("%^b", bytes(4000))
    to_other.write("%d", 1)
    mark("wrote")
    while not os.path.exists("read"):
        sum(range(1000))


def other():
    to_other.read("%d")
    mark("other has read")


writer = pilot.process(write)
channels = [pilot.channel(writer, pi.MAIN) for _ in range(5)]
to_other = pilot.channel(writer, pilot.process(other))
with pilot.start():
    compute_until("wrote")
    compute_until("other has read")
    print(sum(len(channel.read("%^b")) for channel in channels for _ in range(60)))
    mark("read")
