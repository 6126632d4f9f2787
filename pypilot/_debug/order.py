"""Turns a seed into an order of events.

Each event is put off by a random delay, and the earliest happens next. A seed first draws the
character of its run: how slow the network is beside the processes, and how much processes and
connections differ in speed. Even speeds give all orders of a race a like chance. Uneven ones find
the bugs that need one process to be far ahead.
"""

import random
from collections.abc import Hashable

# From this seed on, a short timeout may come before a message that is still to be sent.
FIRST_RACING_SEED = 1_000_000
# Past a longer sleep, a run would keep everyone waiting for too long.
_LONGEST_OVERTAKING_SLEEP = 5.0


class Order:
    """Seed 0 is the plain order: processes take turns by rank, and messages arrive at once."""

    def __init__(self, seed: int) -> None:
        self._is_plain = seed == 0
        self._chance = chance = random.Random(seed)
        # A slow network hands over one message at a time. A quick one lets them pile up.
        self._network = chance.choice([100, 100, 100, 1, 0.01])
        self._unevenness = chance.choice([0, 1, 2])
        self._sleeps_overtake = chance.random() < 0.7 and not self._is_plain
        self._timeout_odds = chance.choice([0.1, 0.5, 1]) if seed >= FIRST_RACING_SEED else 0
        self._slowness: dict[Hashable, float] = {}

    def turn_delay(self, rank: int) -> float:
        return 1.0 if self._is_plain else self._delay(rank)

    def delivery_delay(self, pair: tuple[int, int]) -> float:
        return 0.0 if self._is_plain else self._network * self._delay(pair)

    def early_timeout(self, rank: int) -> float | None:
        """Return the delay after which a short timeout expires, whoever else can still run."""
        if self._timeout_odds and self._chance.random() < self._timeout_odds:
            return self._chance.choice([1, self._network]) * self._delay(rank)
        return None

    def early_waking(self, rank: int, seconds: float) -> float | None:
        """Return the delay after which a sleep ends, as it does when the others are slow."""
        if self._sleeps_overtake and seconds <= _LONGEST_OVERTAKING_SLEEP:
            return self._delay(rank)
        return None

    def _delay(self, actor: Hashable) -> float:
        if actor not in self._slowness:
            self._slowness[actor] = self._chance.lognormvariate(0, self._unevenness)
        return self._slowness[actor] * self._chance.expovariate(1)
