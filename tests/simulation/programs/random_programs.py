"""Seeded random programs, and what the documented rules say must become of each.

A program is a list of exchanges, each on a bundle of its own. If all processes take them in one
order it cannot deadlock; then come a few mistakes. As a script, it runs those of the given seeds.
"""

import contextlib
import random
import sys
from typing import NamedTuple

import numpy as np

import pypilot as pi
from pypilot._job import modes

SMALL, LARGE, MEETING = 3, 600, 9000
# A step in which a process lets time pass, so that the others' waits grow long.
THINK = -1


class Exchange(NamedTuple):
    kind: str
    hub: int
    rim: list[int]
    length: int

    def awaited_by(self, rank):
        """Return who must have begun the exchange before this rank's call can return."""
        if self.length == MEETING and self.kind in ("broadcast", "reduce"):
            return [self.hub, *self.rim]
        writes = (rank == self.hub) == (self.kind in ("broadcast", "scatter"))
        if writes and self.length == SMALL:
            return []
        return self.rim if rank == self.hub else [self.hub]


def generate(seed, size):
    chance = random.Random(seed)
    exchanges, steps = [], [[] for _ in range(size)]
    for number in range(chance.randint(1, 3 * size)):
        hub, *rim = members = chance.sample(range(size), chance.randint(2, min(size, 4)))
        kind = chance.choice(["broadcast", "scatter", "gather", "reduce", "select"])
        exchanges.append(Exchange(kind, hub, rim, chance.choice([SMALL, LARGE, MEETING])))
        for rank in members:
            steps[rank] += [THINK, number] if chance.random() < 0.2 else [number]
    for _ in range(chance.choice([0, 0, 1, 1, 2, 3])):
        if own := chance.choice(steps):
            moved = own.pop(chance.randrange(len(own)))
            if chance.random() < 0.7:
                own.insert(chance.randint(0, len(own)), moved)
    return exchanges, steps


def truly_stuck(seed, size):
    exchanges, steps = generate(seed, size)
    left = [[step for step in own if step != THINK] for own in steps]
    begun = set()
    while True:
        begun |= {(own[0], rank) for rank, own in enumerate(left) if own}
        free = [
            own
            for rank, own in enumerate(left)
            if own and all((own[0], peer) in begun for peer in exchanges[own[0]].awaited_by(rank))
        ]
        if not free:
            return {rank for rank, own in enumerate(left) if own}
        for own in free:
            del own[0]


def take_part(rank, number, exchange, bundle):
    kind, hub, rim, length = exchange
    fmt = f"%+/{length}lf" if kind == "reduce" else "%^lf"

    def share(member):
        return np.arange(length) + 100.0 * number + (hub if kind == "broadcast" else member)

    if kind in ("broadcast", "scatter") and rank != hub:
        assert np.array_equal(bundle.read(fmt), share(rank))
    elif rank != hub:
        bundle[rim.index(rank)].write(fmt, share(rank))
    elif kind == "broadcast":
        bundle.broadcast(fmt, share(hub))
    elif kind == "scatter":
        bundle.scatter(fmt, [share(member) for member in rim])
    elif kind == "gather":
        assert np.array_equal(bundle.gather(fmt), [share(member) for member in rim])
    elif kind == "reduce":
        assert np.array_equal(bundle.reduce(fmt), sum(share(member) for member in rim))
    else:
        for _ in rim:
            index = bundle.select()
            assert np.array_equal(bundle[index].read(fmt), share(rim[index]))


def run(seed, thinking_time):
    def work(rank):
        for number in steps[rank]:
            if number != THINK:
                take_part(rank, number, exchanges[number], bundles[number])
                continue
            with contextlib.suppress(TimeoutError):
                silent[rank].read("%d", timeout=thinking_time)

    pilot = pi.configure()
    exchanges, steps = generate(seed, pilot.size)
    everyone = [pi.MAIN, *(pilot.process(work, rank) for rank in range(1, pilot.size))]
    silent = [pilot.channel(everyone[rank - 1], own) for rank, own in enumerate(everyone)]
    bundles = []
    for kind, hub_rank, rim_ranks, _ in exchanges:
        hub, rim = everyone[hub_rank], [everyone[rank] for rank in rim_ranks]
        if kind == "select":
            bundles.append(pilot.selector([pilot.channel(member, hub) for member in rim]))
        elif kind in ("broadcast", "scatter"):
            bundles.append(getattr(pilot, f"{kind}er")(hub, rim))
        else:
            bundles.append((pilot.gatherer if kind == "gather" else pilot.reducer)(rim, hub))
    pilot.run(work, 0)


def run_that_of_the_orders_seed():
    run(modes.chosen().part.settings.seed, thinking_time=1.5)


def all_wait(shape):
    def work(rank):
        ready.select() if shape == "star" and rank == 0 else inward[rank].read("%d")

    pilot = pi.configure()
    everyone = [pi.MAIN, *(pilot.process(work, rank) for rank in range(1, pilot.size))]
    if shape == "ring":
        inward = [pilot.channel(everyone[rank - 1], own) for rank, own in enumerate(everyone)]
    else:
        inward = [None, *(pilot.channel(pi.MAIN, worker) for worker in everyone[1:])]
        ready = pilot.selector([pilot.channel(worker, pi.MAIN) for worker in everyone[1:]])
    pilot.run(work, 0)


if __name__ == "__main__":
    for word in sys.argv[1:]:
        run(int(word), thinking_time=0.001)
