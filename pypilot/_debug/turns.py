"""Decides whose turn is next, and what has reached it. There is no I/O and no real clock here.

The agenda holds what can happen now: a ready rank's turn, or the next delivery from one rank to
another. Timers hold what must wait for the simulated clock, which jumps when the agenda is empty.
Each turn also takes a little time, so that busy ranks cannot put a timer off for ever.
"""

import heapq
import itertools
from collections import deque
from collections.abc import Callable
from typing import Any

from pypilot._debug.order import Order
from pypilot._transport import wire

Mail = tuple[Any, Any]

_ROUND_SECONDS = 20e-6
# While all who can run only poll, their time passes twice as fast after each so many polls.
_POLLS_TO_DOUBLE = 20_000
_MOST_DOUBLINGS = 20


class Seat:
    """A rank's place in the order."""

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.mail: list[Mail] = []
        self.is_waiting = False
        self.is_gone = False
        # It counts the rank's waits, so that the timer of an earlier one is known.
        self.waits = 0
        self.paused_at = 0.0
        self.outcome = self.on_expiry = wire.WOKEN


class Turns:
    def __init__(self, order: Order) -> None:
        self.now = 0.0
        self.seats: list[Seat] = []
        # The polls that have found nothing since the last delivery.
        self.idle_polls = 0
        self.timing_out: set[Seat] = set()
        self._order = order
        self._moment = 0.0
        self._numbers = itertools.count()
        self._agenda: list[tuple[float, int, Callable[[], None] | Seat]] = []
        self._timers: list[tuple[float, int, Seat, int]] = []
        self._in_flight: dict[tuple[int, int], deque[Mail]] = {}

    def add_seat(self) -> Seat:
        self.seats.append(Seat(len(self.seats)))
        return self.seats[-1]

    @property
    def anyone_is_ready(self) -> bool:
        return any(
            seat.is_waiting for seat in (self.seats[rank] for _, rank in self._in_flight)
        ) or any(isinstance(what, Seat) for _, _, what in self._agenda)

    def post(self, source: int, target: int, mail: Mail) -> None:
        pair = source, target
        if pair not in self._in_flight:
            self._in_flight[pair] = deque()
            self._plan_delivery(pair)
        self._in_flight[pair].append(mail)

    def hand(self, seat: Seat, mail: Mail) -> None:
        self.idle_polls = 0
        if not seat.is_gone:
            seat.mail.append(mail)
            self.wake(seat, wire.WOKEN)

    def pause(
        self, seat: Seat, reason: int, seconds: float | None, polls: int, is_paced: bool
    ) -> None:
        """`is_paced` says that the clock follows real time."""
        self.idle_polls += polls
        seat.is_waiting, seat.paused_at, seat.on_expiry = True, self.now, wire.EXPIRED
        seat.waits += 1
        if seat.mail or reason in (wire.YIELD, wire.INTERRUPTED):
            self.wake(seat, wire.WOKEN)
            return
        if seconds is None:
            return
        early = None
        is_hurried = bool(self.timing_out) and not is_paced
        if reason in (wire.POLL, wire.SLEEP_BETWEEN_POLLS) and is_hurried:
            seconds *= 2 ** min(self.idle_polls / _POLLS_TO_DOUBLE, _MOST_DOUBLINGS)
            seat.on_expiry = wire.HURRIED
        elif reason == wire.POLL and is_paced:
            seconds = min(seconds, 0.001)
        elif reason in (wire.SLEEP, wire.SLEEP_BETWEEN_POLLS):
            early = self._order.early_waking(seat.rank, seconds)
        elif reason in (wire.TIMEOUT, wire.SHORT_TIMEOUT):
            self.timing_out.add(seat)
            early = self._order.early_timeout(seat.rank) if reason == wire.SHORT_TIMEOUT else None
        wait = seat.waits
        if early is not None:
            self._plan(early, lambda: self._expire(seat, wait))
        if len(self._timers) > 4 * len(self.seats):
            self._timers = sorted(timer for timer in self._timers if _is_current(*timer[2:]))
        heapq.heappush(self._timers, (self.now + seconds, next(self._numbers), seat, wait))

    def wake(self, seat: Seat, outcome: int) -> None:
        if seat.is_waiting:
            seat.is_waiting, seat.outcome = False, outcome
            self.timing_out.discard(seat)
            self._plan(self._order.turn_delay(seat.rank), seat)

    def remove(self, seat: Seat) -> None:
        seat.is_gone, seat.is_waiting = True, False
        self.timing_out.discard(seat)

    def next_turn(self, is_paced: bool) -> Seat | None:
        """Return who runs next, or None if nobody can before real time has passed, or ever."""
        while True:
            while (due := self.next_timer()) is not None and due <= self.now:
                self._expire(*heapq.heappop(self._timers)[2:])
            if self._agenda:
                self._moment, _, what = heapq.heappop(self._agenda)
                if not isinstance(what, Seat):
                    what()
                elif not what.is_gone:
                    self.now += _ROUND_SECONDS / len(self.seats)
                    return what
            elif due is None or is_paced:
                return None
            else:
                self.now = due

    def next_timer(self) -> float | None:
        timers = self._timers
        while timers and not _is_current(*timers[0][2:]):
            heapq.heappop(timers)
        return timers[0][0] if timers else None

    def _expire(self, seat: Seat, wait: int) -> None:
        if _is_current(seat, wait):
            self.wake(seat, seat.on_expiry)

    def _plan(self, delay: float, what: Callable[[], None] | Seat) -> None:
        heapq.heappush(self._agenda, (self._moment + delay, next(self._numbers), what))

    def _plan_delivery(self, pair: tuple[int, int]) -> None:
        self._plan(self._order.delivery_delay(pair), lambda: self._deliver(pair))

    def _deliver(self, pair: tuple[int, int]) -> None:
        queue = self._in_flight[pair]
        self.hand(self.seats[pair[1]], queue.popleft())
        if queue:
            self._plan_delivery(pair)
        else:
            del self._in_flight[pair]


def _is_current(seat: Seat, wait: int) -> bool:
    return seat.is_waiting and seat.waits == wait
