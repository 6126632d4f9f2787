"""Seeded random programs of messages by index, sub-teams and calls that do not wait.

Each exchange has a sub-team or a tag of its own, so a mistake is a deadlock and never a mismatch.
One that does not wait is in a member's steps twice: to begin it, and to finish it.
"""

import contextlib
import random
import sys
from typing import NamedTuple

import numpy as np

import pypilot as pi
from pypilot._job import modes

SMALL, LARGE = 3, 9000
THINK = -1
MESSAGES = ("send", "begin_send", "receive_any")
COLLECTIVES = ("allreduce", "deliver", "begin_allreduce", "begin_barrier")


class Exchange(NamedTuple):
    kind: str
    # Of a message, the sender and the receiver.
    ranks: list[int]
    length: int
    has_own_team: bool

    def is_early_for(self, rank):
        return self.kind.startswith("begin") and (self.kind in COLLECTIVES or rank == self.ranks[0])

    def awaited_by(self, rank):
        """Return who must have begun the exchange before this rank can finish it."""
        is_buffered = self.kind in MESSAGES and rank == self.ranks[0] and self.length == SMALL
        return [] if is_buffered else self.ranks


def generate(seed, size):
    chance = random.Random(seed)
    exchanges, steps = [], [[] for _ in range(size)]
    for number in range(chance.randint(1, 3 * size)):
        kind = chance.choice(MESSAGES + COLLECTIVES)
        ranks = chance.sample(range(size), 2 if kind in MESSAGES else chance.randint(1, size))
        has_own_team = kind in COLLECTIVES or chance.random() < 0.5
        exchanges.append(Exchange(kind, ranks, chance.choice([SMALL, LARGE]), has_own_team))
        for rank in ranks:
            own = steps[rank]
            if exchanges[-1].is_early_for(rank):
                own.insert(chance.randint(0, len(own)), number)
            own += [THINK, number] if chance.random() < 0.2 else [number]
    for _ in range(chance.choice([0, 1, 1, 2, 3])):
        if own := chance.choice(steps):
            moved = own.pop(chance.randrange(len(own)))
            if chance.random() < 0.7:
                own.insert(chance.randint(0, len(own)), moved)
            else:
                own[:] = [step for step in own if step != moved]
    return exchanges, steps


def truly_stuck(seed, size):
    exchanges, steps = generate(seed, size)
    left = [[step for step in own if step != THINK] for own in steps]
    begun = set()

    def can_go_on(rank, number, *rest):
        awaited = [] if number in rest else exchanges[number].awaited_by(rank)
        return all((number, peer) in begun for peer in awaited)

    while True:
        begun |= {(own[0], rank) for rank, own in enumerate(left) if own}
        free = [own for rank, own in enumerate(left) if own and can_go_on(rank, *own)]
        if not free:
            return {rank for rank, own in enumerate(left) if own}
        for own in free:
            del own[0]


def take_part(team, rank, number, exchange):
    """Return None, or a `Pending` and its right result."""
    kind, ranks, length, has_own_team = exchange
    values = {peer: np.arange(length) + 100.0 * number + peer for peer in ranks}
    sender, receiver = (0, 1) if has_own_team else ranks
    if kind == "begin_barrier":
        return team.begin_barrier(), None
    if kind == "begin_allreduce":
        return team.begin_allreduce(values[rank]), sum(values.values())
    if kind == "allreduce":
        assert np.array_equal(team.allreduce(values[rank]), sum(values.values()))
    elif kind == "deliver":
        came = team.deliver(dict.fromkeys(range(team.index + 1), values[rank]))
        assert list(came) == list(range(team.index, team.size))
        assert all(np.array_equal(x, values[ranks[index]]) for index, x in came.items())
    elif rank == ranks[0] and kind == "begin_send":
        return team.begin_send(values[rank], receiver, number), None
    elif rank == ranks[0]:
        team.send(values[rank], receiver, number)
    elif kind == "receive_any":
        source, value = team.receive_any(number)
        assert source == sender and np.array_equal(value, values[ranks[0]])
    else:
        assert np.array_equal(team.receive(sender, number), values[ranks[0]])
    return None


def work(everyone, seed, thinking_time):
    rank = everyone.index
    exchanges, steps = generate(seed, everyone.size)
    teams, pending, alone = {}, {}, everyone.split(rank)
    for number, (_, ranks, _, has_own_team) in enumerate(exchanges):
        place = ranks.index(rank) if rank in ranks else None
        color = None if place is None else number
        teams[number] = everyone.split(color, place or 0) if has_own_team else everyone
    teams = {number: teams[number] for number in steps[rank] if number != THINK}
    for number in steps[rank]:
        # This frees the teams that the member has done with, which others may still be using.
        alone.split(0)
        if number == THINK:
            with contextlib.suppress(TimeoutError):
                everyone.receive_any("silence", timeout=thinking_time)
        elif number in pending:
            assert np.array_equal(pending[number][0].result(), pending.pop(number)[1])
        elif begun := take_part(teams.pop(number), rank, number, exchanges[number]):
            pending[number] = begun


def run_that_of_the_orders_seed():
    pi.spmd(work, modes.chosen().part.settings.seed, 1.5)


if __name__ == "__main__":
    for word in sys.argv[1:]:
        pi.spmd(work, int(word), 0.001)
