"""Rank 0 takes messages by wildcards, in the reverse of the order in which they were sent."""

import sys
import time
from pathlib import Path

from mpi4py import MPI

world = MPI.COMM_WORLD
rank = world.rank
if rank:
    world.Send(bytes(10 * rank + 1), 0, tag=1)
    world.Isend(bytes(10 * rank + 2), 0, tag=2).Wait()
else:
    for tag in (2, 2, 1):
        world.Recv(bytearray(99), MPI.ANY_SOURCE, tag)
    world.Irecv(bytearray(99), MPI.ANY_SOURCE, MPI.ANY_TAG).Wait()
half = world.Split(rank % 2)
half.allreduce(rank)
if sys.argv[1] == "stuck":
    world.recv(source=(rank + 1) % 3)
elif sys.argv[1] == "slow":
    while rank == 1 and not Path("go").exists():
        time.sleep(0.05)
    if rank == 0:
        world.recv(source=1, tag=5)
    elif rank == 1:
        world.send(None, 0, 5)
    world.Barrier()
