"""Programs whose messages by index, or calls that do not wait, go wrong."""

import sys
import time

import numpy as np

import pypilot as pi


def the_tag_is_wrong(team):
    if team.index == 1:
        team.send(1.0, 0, "halo")  # the send
        team.barrier()  # the barrier
    elif team.index == 0:
        team.receive(1, "hallo")  # the receive


def a_stranger_has_finished(team):
    if team.index == 0:
        team.receive(3)  # the receive


def nobody_is_left(team):
    if team.index == 3:
        team.receive_any("work")  # the receive


def all_send_first(team):
    team.send(np.ones(9000), (team.index + 1) % team.size)  # the send
    team.receive((team.index - 1) % team.size)


def from_itself(team):
    team.receive(team.index)  # the receive


def one_drops_its_team(team):
    half = team.split(team.index // 2)
    if team.index != 3:
        half.barrier()  # the half's barrier
    del half
    team.split(0)  # the next split


def one_never_begins(team):
    if team.index == 3:
        team.receive(0)  # the receive
    total = team.begin_allreduce(1.0)
    if team.index:
        team.receive(0)
    total.result()  # the result


def one_waits_instead(team):
    if team.index == 2:
        team.allreduce(1.0)  # the waiting form
    else:
        team.begin_allreduce(1.0).result()  # the early form


def begun_shapes_differ(team):
    team.begin_allreduce(np.ones(2 + (team.index == 2))).result()  # the beginning


def never_finished(team):
    barrier = team.begin_barrier()  # the beginning
    if team.index:
        barrier.result()


def dropped_in_a_loop(team):
    while True:
        team.begin_send(None, team.index)  # the beginning


def never_received(team):
    if team.index == 0:
        time.sleep(0.1)
        team.send("late", 3, 7)  # the send


def moves_while_all_but_one_compute(team):
    began, total = time.monotonic(), team.begin_allreduce(np.ones(20_000))
    if team.index:
        time.sleep(2)
    assert total.result()[-1] == team.size
    assert team.index or time.monotonic() < began + 1.9


if __name__ == "__main__":
    pi.spmd(globals()[sys.argv[1]])
