"""Programs that end the job. A comment names each line that a report must show."""

import os
import signal
import sys
import time

import numpy as np

import pypilot as pi


def one_finishes(team):
    if team.index != 3:
        team.allreduce(1.0)  # the call


def all_but_one_finish(team):
    if team.index == 0:
        team.broadcast(np.ones(10**5))  # the lone call


def one_finishes_while_another_computes(team):
    if team.index == 1:
        time.sleep(40)
    if team.index != 2:
        team.barrier()  # the barrier


def a_far_member_finishes(team):
    if team.index == 0:
        team.shift(np.ones(10**5), by=3)  # the shift


def one_leaves_the_stencil(team):
    grid = team.grid((40, 900), periodic=(False, True))
    u = grid.scatter(np.ones((40, 900)))
    for _ in range(2 if team.index == 0 else 9):
        grid.exchange(u)  # the exchange


def one_reads_instead():
    def work(index):
        if index == 3:
            news.read("%d")  # the read
        team.allreduce(np.ones(10**5), "max")  # the maximum

    pilot = pi.configure()
    others = [pilot.process(work, index) for index in range(1, pilot.size)]
    team, news = pilot.team([pi.MAIN, *others], "solvers"), pilot.channel(pi.MAIN, others[2])
    pilot.run(work, 0)


def shapes_differ(team):
    if team.index == 2:
        team.allreduce(np.ones(4))  # of four
    else:
        team.allreduce(np.ones(3))  # of three


def one_shifts_instead(team):
    if team.index == 0:
        team.shift(np.ones(10**5), by=3)  # the stray shift
    else:
        team.barrier()  # the others' barrier


def dtypes_differ_in_a_grid(team):
    grid = team.grid(40)
    u = grid.scatter(np.ones(40))
    grid.exchange(u.view("i8") if team.index == 0 else u)  # the mixed exchange


def the_operator_raises(team):
    team.allreduce(team.index, lambda left, right: right / left)  # the division


def operators_of_mpi4py_differ(team):
    from mpi4py import MPI

    team.allreduce(1, MPI.SUM if team.index else MPI.MAX)  # the choice


def interrupted(team):
    if team.index == 3:
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGINT)  # the interruption
    team.barrier()  # the interrupted barrier


def one_is_slow(team):
    for slow in (0, team.size - 1):
        time.sleep(0.8 * (team.index == slow))
        team.shift(None)
        team.allreduce(np.ones(10**5))


def main(name):
    if name == "one_reads_instead":
        one_reads_instead()
    else:
        pi.spmd(globals()[name])


if __name__ == "__main__":
    main(sys.argv[1])
