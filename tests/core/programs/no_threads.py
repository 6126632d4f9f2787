import mpi4py
from progress_files import compute_until, mark

import pypilot as pi

mpi4py.rc.thread_level = "single"
from mpi4py import MPI  # noqa: E402

pilot = pi.configure()


def write():
    for number in range(200):
        channel.write("%d", number)
    compute_until("read")


channel = pilot.channel(pilot.process(write), pi.MAIN)
print(pilot.run(lambda: (sum(channel.read("%d") for _ in range(200)), mark("read"))[0]) or "")
MPI.Finalize()
