"""Smooths values on an unstructured mesh. Run: pypilot run -n 4 mesh.py [NODES] [STEPS]"""

import sys

import numpy as np

import pypilot as pi


def smooth(team, nodes=2000, steps=50):
    # Each node has four neighbours nearby, and each member owns a run of the nodes.
    chance = np.random.default_rng(0)
    mesh = (np.arange(nodes) + chance.integers(-200, 201, (4, nodes))) % nodes
    starts = np.arange(team.size + 1) * nodes // team.size
    own = slice(starts[team.index], starts[team.index + 1])
    needed = np.unique(mesh[:, own])
    owners = np.searchsorted(starts, needed, "right") - 1
    halo = {peer: needed[owners == peer] for peer in set(owners.tolist()) - {team.index}}
    # No member knows who needs its nodes until they tell it.
    wanted = team.deliver(halo)

    u, changes = chance.random(nodes), []
    change = team.begin_allreduce(0.0, "max")
    for _ in range(steps):
        sends = [team.begin_send(u[theirs], peer) for peer, theirs in wanted.items()]
        for peer, ghosts in halo.items():
            u[ghosts] = team.receive(peer)
        new = (u[own] + u[mesh[:, own]].sum(axis=0)) / 5
        # The last step's reduction has gone on behind this one.
        changes.append(change.result())
        change = team.begin_allreduce(abs(new - u[own]).max(initial=0), "max")
        u[own] = new
        for send in sends:
            send.result()
    changes.append(change.result())
    if team.index == 0:
        print(f"the largest change fell from {changes[1]:.6f} to {changes[-1]:.6f}")


pi.spmd(smooth, *map(int, sys.argv[1:]))
