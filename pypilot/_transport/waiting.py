"""The one wait loop: it spins, then yields, then sleeps.

A blocking MPI call burns a whole core and keeps Python's signal handlers from running. Sleeping
for an eighth of the time already waited adds at most that share to the wait.
"""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

_SPIN = 5e-6
_YIELD = 200e-6
# Waking from a nap takes some tens of microseconds, which a rank with a core of its own can save.
_YIELD_ON_OWN_CORE = 1e-3
_LONGEST_NAP = 1e-3
# After this long, a little more delay is not felt, and waking less often saves the core.
_DEEP_SLEEP_AFTER = 0.1
_DEEP_NAP = 5e-3

_yield: Callable[[], None] = getattr(os, "sched_yield", lambda: time.sleep(0))


class Pace(NamedTuple):
    has_own_core: bool = False
    # A sleep that an envelope cuts short.
    nap: Callable[[float], None] | None = None
    give_way: Callable[[], None] | None = None


_CAUTIOUS = Pace()


def wait_until(
    done: Callable[[], object],
    deadline: float | None = None,
    on_idle: Callable[[float], object] | None = None,
    is_moving: Callable[[float], bool] | None = None,
    pace: Pace = _CAUTIOUS,
) -> bool:
    """Poll `done` until it is true, or return False once `time.monotonic()` passes `deadline`.

    `on_idle` runs before each nap. There is none while `is_moving` says that data is in transit,
    since MPI moves it only while both ends poll. Both are given the time.
    """
    clock = time.monotonic
    began, give_way = clock(), pace.give_way or _yield
    # A loop of short timeouts would otherwise never sleep.
    yield_for = _YIELD_ON_OWN_CORE if pace.has_own_core and deadline is None else _YIELD
    while not done():
        now = clock()
        if deadline is not None and now >= deadline:
            return bool(done())
        waited = now - began
        if waited < _SPIN:
            continue
        if waited < _YIELD or (is_moving and is_moving(now)):
            give_way()
            continue
        if on_idle:
            on_idle(now)
        if waited < yield_for:
            give_way()
            continue
        # MPI may need one poll to notice a message and another to hand it over.
        if done():
            break
        nap = _DEEP_NAP if waited > _DEEP_SLEEP_AFTER else min(waited / 8, _LONGEST_NAP)
        (pace.nap or time.sleep)(nap if deadline is None else min(nap, deadline - now))
    return True
