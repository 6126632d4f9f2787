"""The twin of examples/mesh.py."""

import sys

import numpy as np
from mpi4py import MPI


def smooth(comm, nodes=2000, steps=50):
    chance = np.random.default_rng(0)
    mesh = (np.arange(nodes) + chance.integers(-200, 201, (4, nodes))) % nodes
    starts = np.arange(comm.size + 1) * nodes // comm.size
    own = slice(starts[comm.rank], starts[comm.rank + 1])
    needed = np.unique(mesh[:, own])
    owners = np.searchsorted(starts, needed, "right") - 1
    halo = {peer: needed[owners == peer] for peer in set(owners.tolist()) - {comm.rank}}
    asked = comm.alltoall([halo.get(peer) for peer in range(comm.size)])
    wanted = {peer: theirs for peer, theirs in enumerate(asked) if theirs is not None}
    rooms = {peer: np.empty(len(ghosts)) for peer, ghosts in halo.items()}

    u, changes, largest = chance.random(nodes), [], np.zeros(1)
    change = comm.Iallreduce(MPI.IN_PLACE, largest, MPI.MAX)
    for _ in range(steps):
        sends = [comm.Isend(u[theirs], peer) for peer, theirs in wanted.items()]
        for peer, ghosts in halo.items():
            comm.Recv(rooms[peer], peer)
            u[ghosts] = rooms[peer]
        new = (u[own] + u[mesh[:, own]].sum(axis=0)) / 5
        change.Wait()
        changes.append(largest[0])
        largest[0] = abs(new - u[own]).max(initial=0)
        change = comm.Iallreduce(MPI.IN_PLACE, largest, MPI.MAX)
        u[own] = new
        MPI.Request.Waitall(sends)
    change.Wait()
    changes.append(largest[0])
    if comm.rank == 0:
        print(f"the largest change fell from {changes[1]:.6f} to {changes[-1]:.6f}")


smooth(MPI.COMM_WORLD, *map(int, sys.argv[1:]))
