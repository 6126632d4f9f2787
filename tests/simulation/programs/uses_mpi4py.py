"""Does with mpi4py's COMM_WORLD what $USE says, in a team's function."""

import contextlib
import os

from mpi4py import MPI
from mpi4py.util import pkl5

import pypilot as pi

WORLD = MPI.COMM_WORLD


def work(team=None):
    if os.environ["USE"] == "call":
        with contextlib.suppress(BaseException):
            print("of", WORLD.size)
    if os.environ["USE"] == "handle":
        pkl5.Intracomm(WORLD).allreduce(1)
    assert WORLD and WORLD == MPI.COMM_WORLD and isinstance(WORLD, MPI.Intracomm)


if __name__ == "__main__":
    if os.environ.get("DECLARED"):
        pilot = pi.configure()
        assert WORLD.size == pilot.size
        pilot.process(work)
        pilot.run(int)
    else:
        pi.spmd(work)
