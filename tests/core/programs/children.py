"""Each rank runs commands that start MPI themselves."""

import subprocess
import sys

import pypilot as pi

SIZE = [sys.executable, "-c", "from mpi4py import MPI; print(MPI.COMM_WORLD.size)"]
PILOT_SIZE = [sys.executable, "-c", "import pypilot; print(pypilot.configure().size)"]


def sizes():
    return [int(subprocess.check_output(command, timeout=40)) for command in (SIZE, PILOT_SIZE)]


pilot = pi.configure()
channel = pilot.channel(pilot.process(lambda: channel.write("%o", sizes())), pi.MAIN)
with pilot.start():
    print(sizes(), channel.read("%o"))
