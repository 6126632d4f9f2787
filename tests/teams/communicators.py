"""Lends a team's communicator to mpi4py, or with a file's name to parallel HDF5."""

import sys

import numpy as np

import pypilot as pi


def use(team):
    comm = team.communicator()
    assert (comm.rank, comm.size) == (team.index, team.size) and team.communicator() is comm
    # pypilot's own messages cannot meet the program's.
    pending = comm.irecv()
    assert team.allreduce(np.ones(10**5))[0] == team.size
    comm.send("mine", (comm.rank + 1) % comm.size)
    assert pending.wait() == "mine"
    comm.Free()
    assert team.communicator().allgather(team.index) == list(range(team.size))
    return team.communicator()


def in_a_team_of_some():
    pilot = pi.configure()
    others = [pilot.process(lambda: use(team)) for _ in range(1, pilot.size)]
    team = pilot.team(reversed(others or [pi.MAIN]))
    pilot.run(lambda: others or use(team))


def in_a_loop(team):
    kept = team.split(0).communicator()
    for _ in range(20):
        use(team.split(team.index % 2))
    assert len(team._port.context.transport.lent) <= 3 and kept.allreduce(1) == team.size


def save(team, path):
    import h5py

    grid = team.grid((30, 40))
    u = grid.scatter(np.arange(1200.0).reshape(30, 40))
    with h5py.File(path, "w", driver="mpio", comm=team.communicator()) as file:
        plate = file.create_dataset("plate", (30, 40), "f8")
        with plate.collective:
            plate[grid.slices] = u[grid.inner]
    team.barrier()
    with h5py.File(path) as file:
        return team.allreduce(file["plate"][:].ravel().tolist() == list(range(1200)), "&&")


if sys.argv[1:]:
    print(pi.spmd(save, sys.argv[1]))
else:
    in_a_team_of_some()
    pi.spmd(in_a_loop)
    lent = [pi.spmd(use) for _ in range(2)]
    print(not any(lent))
