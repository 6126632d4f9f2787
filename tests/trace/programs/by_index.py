"""Three members use every call that chooses its peers at run time. P2 is late for each."""

import sys
import time

import numpy as np

import pypilot as pi


def late(team):
    time.sleep(0.2 * (team.index == 2))


def work(team):
    me = team.index
    for step in range(50):
        part = team.split(me % 2)
        part.send(step, 0, tag=step)
        for source in range(part.size * (part.index == 0)):
            part.receive(source, tag=step)

    late(team)
    if me:
        team.send(f"first of {me}", 0, "a")
        team.send(f"second of {me}", 0, "b")
    else:
        team.receive(1, "b"), team.receive(2, "b")
        team.receive_any("a"), team.receive_any("a")

    late(team)
    total = team.begin_allreduce(me)
    total.result()

    if me == 1:
        sending = team.begin_send(np.ones(10_000), 2, 2**62)
        sending.result()
    if me == 2:
        late(team)
        team.receive(1, 2**62)
        late(team)
        team.send("polled", 0, -1)
    while me == 0 and not team.has_data(2, -1):
        time.sleep(0.001)
    if me == 0:
        team.receive(2, -1)

    team.deliver({(me + 1) % 3: f"parcel of {me}"})
    meeting = team.begin_barrier()
    while not meeting.done():
        pass


def stuck(team):
    part = team.split(0, -team.index)
    if team.index == 0:
        part.receive(1, "halo")
    elif team.index == 1:
        part.begin_barrier().result()
    elif sys.argv[1] == "stuck":
        part.receive_any(7)
    else:
        while not part.has_data(2, 7):
            time.sleep(0.01)


pilot = pi.configure()
everyone = [pi.MAIN, *(pilot.process(lambda: main()) for _ in range(2))]
members = pilot.team(everyone, name="all")


def main():
    (stuck if sys.argv[1:] else work)(members)


pilot.run(main)
