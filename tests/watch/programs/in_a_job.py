"""A pypilot program that takes up mpi4py only after its job has begun."""

import sys
import time

import pypilot as pi


def pure(team):
    team.barrier()
    print("is watched:", any(name.endswith("rank.session") for name in sys.modules))


def skips(team):
    comm = team.communicator()
    if team.index:
        comm.Barrier()


def crosses(team):
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    if team.index:
        world.recv(source=0)
    team.allreduce(1)
    if not team.index:
        world.send(1, 1)


def correct(team):
    comm = team.communicator()
    for slow in range(2):
        time.sleep(0.9 * (team.index == slow))
        assert (team if slow else comm).allreduce(1) == 2
    assert comm.sendrecv(team.index, 1 - team.index) == 1 - team.index


pi.spmd(globals()[sys.argv[1]])
