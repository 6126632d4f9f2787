"""Times a team's calls and mpi4py's in turns, in one job. Usage: teams.py WORK TURNS

Each function returns the calls in a turn, and its contenders, with mpi4py's first. A contender
returns its answer. Member 0 prints the seconds for one call in each turn, as JSON.
"""

import json
import sys
import time

import numpy as np
from mpi4py import MPI

import pypilot as pi

comm = MPI.COMM_WORLD
DOUBLES = 2**20


def number(team):
    value, given, total = team.index + 0.5, np.empty(1), np.empty(1)

    def upper_case():
        given[0] = value
        comm.Allreduce(given, total)
        return total[0]

    return 500 if team.size == 2 else 20, {
        "mpi4py": lambda: comm.allreduce(value),
        "Allreduce": upper_case,
        "pypilot": lambda: team.allreduce(value),
    }


def allreduce(team):
    given, total, out = np.arange(DOUBLES) + float(team.index), np.empty(DOUBLES), np.empty(DOUBLES)
    return 3, {
        "mpi4py": lambda: comm.Allreduce(given, total) or total,
        "pypilot": lambda: team.allreduce(given, out=out),
        "no out=": lambda: team.allreduce(given),
    }


def broadcast(team):
    # One array serves all, since the pages in which it happens to lie change the time.
    values = np.arange(DOUBLES, dtype=float)

    def ends_after(call):
        values[0] = values[-1] = team.index
        return call()[:: DOUBLES - 1].tolist()

    return 3, {
        "mpi4py": lambda: ends_after(lambda: comm.Bcast(values) or values),
        "pypilot": lambda: ends_after(lambda: team.broadcast(values, out=values)),
        "no out=": lambda: ends_after(lambda: team.broadcast(values)),
    }


def alltoall(team):
    shares = (np.arange(DOUBLES) + float(team.index)).reshape(team.size, -1)
    room = np.empty_like(shares)
    return 3, {
        "mpi4py": lambda: comm.Alltoall(shares, room) or room,
        "pypilot": lambda: team.alltoall(shares),
    }


def heat(team, side, calls):
    """Both cut the plate into the same square blocks. Only the twin's columns need a buffer."""
    cuts = MPI.Compute_dims(team.size, 2)
    cart = comm.Create_cart(cuts)
    (up, down), (left, right) = cart.Shift(0, 1), cart.Shift(1, 1)
    grid = team.grid([side * count for count in cuts])
    theirs, ours = (np.pad(np.ones((side, side)), 1) for _ in range(2))
    change, column = np.empty(1), np.empty(side + 2)

    def twin(u=theirs):
        cart.Sendrecv(u[1], up, recvbuf=u[-1], source=down)
        cart.Sendrecv(u[-2], down, recvbuf=u[0], source=up)
        for sent, to, filled, source in ((1, left, -1, right), (-2, right, 0, left))[: 2 * wide]:
            cart.Sendrecv(u[:, sent].copy(), to, recvbuf=column, source=source)
            if source != MPI.PROC_NULL:
                u[:, filled] = column
        new = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        change[0] = abs(new - u[1:-1, 1:-1]).max()
        cart.Allreduce(MPI.IN_PLACE, change, MPI.MAX)
        u[1:-1, 1:-1] = new
        return change[0]

    def step(u=ours):
        grid.exchange(u)
        new = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        change = team.allreduce(abs(new - u[1:-1, 1:-1]).max(), "max")
        u[1:-1, 1:-1] = new
        return change

    wide = cuts[1] > 1
    return calls, {"mpi4py": twin, "pypilot": step}


def small_heat(team):
    return heat(team, 100, 100 if team.size == 2 else 10)


def large_heat(team):
    return heat(team, 2000, 1)


def race(team, work, turns):
    calls, contenders = globals()[work](team)
    times = {name: [] for name in contenders}
    for _ in range(turns):
        answers = []
        for name, contender in contenders.items():
            # Otherwise each would begin in the caches that the one before it has left.
            contender()
            comm.Barrier()
            began = time.perf_counter()
            for _ in range(calls):
                answer = contender()
            times[name].append(comm.allreduce(time.perf_counter() - began, MPI.MAX) / calls)
            answers.append(answer)
        assert all(np.array_equal(answer, answers[0]) for answer in answers)
    if team.index == 0:
        print(json.dumps(times))


pi.spmd(race, sys.argv[1], int(sys.argv[2]))
