"""Parallel HDF5 talks on the communicator that the program uses too."""

import sys
import time

import h5py
from mpi4py import MPI

world = MPI.COMM_WORLD
world.Barrier()
with h5py.File("ranks.h5", "w", driver="mpio", comm=world) as file:
    ranks = file.create_dataset("ranks", (world.size,), "i")
    time.sleep(1.2 * world.rank)
    with ranks.collective:
        ranks[world.rank] = world.bcast(0) + world.rank
if world.rank == 0:
    with h5py.File("ranks.h5") as file:
        print(file["ranks"][:])
if sys.argv[1] == "stuck":
    world.recv(source=1 - world.rank)
