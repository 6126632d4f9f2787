"""Random process networks, run step by step, with the real exchange among those that wait.

The model of a channel is its two counters. What really happens is found without the detector:
the run goes on until nothing can move, and `truly_stuck` then looks at the state as a whole.
"""

import random
from collections import deque

from pypilot._deadlock.analysis import GO_AHEADS, SENT, TAKEN, Call, Need, Snapshot
from pypilot._deadlock.exchange import Exchange, seniorities

CALL = Call("read", "channel", None, "simulation")


class Network:
    """Each process has a list of steps. It may end with "compute", which lasts for ever."""

    def __init__(self, size):
        self.size = size
        self.channels = []
        self.steps = [[] for _ in range(size)]

    def channel(self, writer, reader):
        self.channels.append((writer, reader))
        return len(self.channels) - 1

    def send(self, channel, large):
        writer = self.channels[channel][0]
        self.steps[writer] += [("send", [channel])] + [("await taken", [channel])] * large

    def receive(self, channels, step="take all"):
        self.steps[self.channels[channels[0]][1]].append((step, channels))

    def add_exchange(self, rng):
        hub, *rim = rng.sample(range(self.size), rng.randint(2, min(self.size, 4)))
        kind = rng.choice(["message", "message", "select", "gather", "scatter", "cast", "reduce"])
        rim = rim[:1] if kind == "message" else rim
        outward = kind in ("message", "scatter", "cast")
        channels = [self.channel(*((hub, r) if outward else (r, hub))) for r in rim]
        if outward:
            self.steps[hub].append(("send", channels))
            if kind == "cast" or rng.random() < 0.5:
                self.steps[hub].append(("await taken", channels))
            for channel in channels:
                self.receive([channel])
        else:
            for channel in channels:
                self.send(channel, large=kind != "reduce" and rng.random() < 0.5)
            for _ in channels if kind == "select" else [0]:
                self.receive(channels, "take one" if kind == "select" else "take all")
        if kind in ("cast", "reduce"):
            self.steps[hub].append(("go", channels))
            for rank, channel in zip(rim, channels, strict=True):
                self.steps[rank].append(("await go", [channel]))


def random_network(rng, size, exchanges):
    """Exchanges that all take in one order cannot deadlock. Then come a few mistakes."""
    network = Network(size)
    for _ in range(exchanges):
        network.add_exchange(rng)
    for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
        steps = rng.choice(network.steps)
        if steps:
            moved = steps.pop(rng.randrange(len(steps)))
            mistake = rng.choice(["forget", "move", "move", "compute"])
            if mistake != "forget":
                step = moved if mistake == "move" else ("compute", [])
                steps.insert(rng.randint(0, len(steps)), step)
    return network


def ring(size):
    network = Network(size)
    for rank in range(size):
        network.receive([network.channel((rank + 1) % size, rank)])
    return network


def star(size):
    network = Network(size)
    network.receive([network.channel(rank, 0) for rank in range(1, size)], "take one")
    for rank in range(1, size):
        network.receive([network.channel(0, rank)])
    return network


class Run:
    def __init__(self, network, rng):
        self.network, self.rng = network, rng
        self.steps = [deque(steps) for steps in network.steps]
        self.counts = [{} for _ in network.steps]
        seniority = seniorities(network.size, network.channels)
        self.exchanges = [Exchange(rank, seniority) for rank in range(network.size)]
        self.snapshots = {}
        self.versions = [0] * network.size
        self.in_flight = {}
        self.accused = set()
        self.control_messages = 0

    def count(self, rank, channel, kind):
        return self.counts[rank].get((channel, kind), 0)

    def add(self, rank, channel, kind):
        self.counts[rank][channel, kind] = self.count(rank, channel, kind) + 1

    def needs(self, rank):
        step, channels = self.steps[rank][0]
        needs = []
        for channel in channels:
            peer = sum(self.network.channels[channel]) - rank
            kind, at_least = {
                "await taken": (TAKEN, self.count(rank, channel, SENT)),
                "await go": (GO_AHEADS, 1),
            }.get(step, (SENT, self.count(rank, channel, TAKEN) + 1))
            needs.append(Need(peer, (channel, kind), at_least))
        return needs

    def is_met(self, need):
        return self.count(need.peer, *need.counter) >= need.at_least

    def advance(self, rank):
        """Let a process do one thing, and return whether it could."""
        if not self.steps[rank] or self.steps[rank][0][0] == "compute":
            return False
        step, channels = self.steps[rank][0]
        if step in ("send", "go"):
            for channel in channels:
                self.add(rank, channel, SENT if step == "send" else GO_AHEADS)
        else:
            met = [need.counter[0] for need in self.needs(rank) if self.is_met(need)]
            if not met or (step.startswith("await") and len(met) < len(channels)):
                return False
            if step.startswith("take"):
                chosen = self.rng.choice(met)
                self.add(rank, chosen, TAKEN)
                if step == "take all" and len(channels) > 1:
                    # A gather takes a message and waits on, under the same snapshot.
                    self.steps[rank][0] = step, [c for c in channels if c != chosen]
                    return True
        assert rank not in self.accused, "a process woke after it was called stuck"
        self.steps[rank].popleft()
        self.snapshots.pop(rank, None)
        return True

    def review(self, rank):
        """Let a waiting process take part in the exchange, and return whether it sent anything."""
        if not self.steps[rank] or self.steps[rank][0][0] in ("send", "go", "compute"):
            return False
        step, channels = self.steps[rank][0]
        needs = tuple(
            need._replace(hopeless=not self.steps[need.peer] and not self.is_met(need))
            for need in self.needs(rank)
        )
        known = self.snapshots.get(rank)
        if known is None or {need for need in needs if need.hopeless} - set(known.needs):
            counts = dict(self.counts[rank])
            if step == "take all" and len(channels) > 1:
                counts |= {(c, TAKEN): self.count(rank, c, TAKEN) + 1 for c in channels}
            self.versions[rank] += 1
            version = self.versions[rank]
            self.snapshots[rank] = Snapshot(rank, version, needs, step == "take one", counts, CALL)
        outgoing = self.exchanges[rank].review(self.snapshots[rank])
        self.accused |= self.exchanges[rank].stuck.keys()
        for receiver, message in outgoing:
            self.in_flight.setdefault((rank, receiver), deque()).append(message)
            assert len(self.in_flight[rank, receiver]) == 1, "control messages pile up"
        self.control_messages += len(outgoing)
        return bool(outgoing)

    def deliver(self, pair):
        """A process that computes for ever takes no message."""
        sender, receiver = pair
        if self.steps[receiver] and self.steps[receiver][0][0] == "compute":
            return False
        self.exchanges[receiver].receive(sender, self.in_flight.pop(pair).popleft())
        return True

    def run_at_random(self, events):
        # Some runs have slow processes and a quick exchange, and some the reverse.
        weights = [self.rng.choice([1, 3, 10]) for _ in range(3)]
        for event in self.rng.choices(["advance", "review", "deliver"], weights, k=events):
            if event != "deliver":
                getattr(self, event)(self.rng.randrange(self.network.size))
            elif self.in_flight:
                self.deliver(self.rng.choice(list(self.in_flight)))

    def settle(self):
        """Go on in rounds until nothing changes. Return the round of the first verdict."""
        ranks = range(self.network.size)
        verdict_round, rounds, changed = None, 0, True
        while changed:
            rounds += 1
            changed = sum(map(self.advance, ranks)) + sum(map(self.review, ranks))
            changed += sum(map(self.deliver, list(self.in_flight)))
            if self.accused and verdict_round is None:
                verdict_round = rounds
        return verdict_round

    def truly_stuck(self):
        """Return who could not go on even if every computing process did all that it is asked."""
        free = {rank for rank, steps in enumerate(self.steps) if steps and steps[0][0] == "compute"}
        waiting = {rank for rank, steps in enumerate(self.steps) if steps} - free

        def can_wake(rank):
            enough = any if self.steps[rank][0][0] == "take one" else all
            return enough(self.is_met(need) or need.peer in free for need in self.needs(rank))

        while woken := set(filter(can_wake, waiting)):
            waiting -= woken
            free |= woken
        return waiting


def simulate(seed, size=None):
    rng = random.Random(seed)
    size = size or rng.randint(2, 9)
    exchanges = rng.randint(1, 2 * size)
    run = Run(random_network(rng, size, exchanges), rng)
    run.run_at_random(rng.randint(0, 30 * exchanges))
    run.settle()
    return run
