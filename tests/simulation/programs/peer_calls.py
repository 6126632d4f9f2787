"""Makes each call whose peers are chosen as the job runs. The answers depend on timing."""

import numpy as np

import pypilot as pi


def work(team):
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
    for step in range(200):
        part.send(step, part.index - 1 if part.index else part.size - 1, step)
        assert part.receive_any(step)[1] == step


pi.spmd(work)
