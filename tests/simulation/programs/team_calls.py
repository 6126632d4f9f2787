"""Makes each call of a team, and then runs $THEN on MAIN."""

import os

import numpy as np

import pypilot as pi


def work(team):
    for root in range(team.size):
        for value in (root, bytes(4050), np.arange(5000.0)):
            team.broadcast(value, root=root)
    team.scatter(list(range(team.size)) if team.index == 0 else None)
    team.allgather(team.alltoall([team.gather(1)] * team.size))
    team.allreduce([team.index], op=lambda first, second: first + second)
    team.allreduce(np.ones(50_000))
    team.scan(team.shift(1))
    part = team.split(0, -team.index).split_by_host()
    total = part.begin_allreduce(np.ones(20_000))
    sends = [part.begin_send(value, 0, "any") for value in (part.index, np.ones(9000))]
    for _ in range(2 * part.size * (part.index == 0)):
        part.has_data(tag="any")
        part.send(repr(part.receive_any("any")), part.size - 1)
    for _ in range(2 * part.size * (part.index == part.size - 1)):
        part.receive(0)
    while not all(pending.done() for pending in (total, *sends)):
        pass
    part.deliver({0: total.result()})
    if team.index == 0:
        exec(os.environ.get("THEN", ""))


pi.spmd(work)
