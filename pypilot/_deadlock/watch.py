"""Joins the exchange to a rank's waits, and takes the census on which a report is based."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from pypilot._deadlock.analysis import Snapshot, stuck_ranks
from pypilot._deadlock.exchange import Answer, Exchange, Question
from pypilot._transport.waiting import wait_until

if TYPE_CHECKING:
    from pypilot._core.node import Node, Wait

# Shorter waits cost no control message. Ranks are staggered over a further span, so that of many
# in one plight only the first takes a census.
_PATIENCE = 0.25
_STAGGER = 0.2
_CENSUS_TIME = 0.4
# The share of a waiting rank's time that the analysis may take.
_REVIEW_SHARE = 0.03


class _RollCall(NamedTuple):
    pass


class Whereabouts(NamedTuple):
    waiting: Snapshot | None
    may_be_stuck: bool
    finished: bool


class Watch:
    def __init__(
        self,
        node: Node,
        exchange: Exchange,
        on_deadlock: Callable[[dict[int, Snapshot]], NoReturn],
    ) -> None:
        self._node = node
        self._exchange = exchange
        self._on_deadlock = on_deadlock
        self.delay = _STAGGER * node.link.rank / node.link.size
        self._next_review = 0.0
        self._last_roll_call = -float("inf")
        self._replies: dict[int, Whereabouts] = {}
        node.listeners[Question] = node.listeners[Answer] = exchange.receive
        node.listeners[_RollCall] = self._answer_roll_call
        node.listeners[Whereabouts] = self._replies.__setitem__
        node.on_long_wait = self._review

    @property
    def another_is_reporting(self) -> bool:
        return time.monotonic() < self._last_roll_call + 2 * _CENSUS_TIME

    def census(self, receive: Callable[[], object]) -> dict[int, Whereabouts]:
        """Ask every rank where it is. One inside a long C call may not answer in time."""
        node = self._node
        self._replies.clear()
        self._replies[node.link.rank] = self._whereabouts()
        node.notify_all(_RollCall())

        def all_replied() -> bool:
            receive()
            return len(self._replies) == node.link.size

        wait_until(all_replied, time.monotonic() + _CENSUS_TIME)
        return dict(self._replies)

    def _review(self, wait: Wait, now: float) -> None:
        if now < wait.began + _PATIENCE + self.delay or now < self._next_review:
            return
        began = time.thread_time()
        for rank, message in self._exchange.review(self._node.snapshot(wait)):
            self._node.notify(rank, message)
        self._next_review = now + (time.thread_time() - began) / _REVIEW_SHARE
        if self._exchange.stuck and not self.another_is_reporting:
            self._confirm()

    def _confirm(self) -> None:
        """Widen the stuck core to all who are stuck with it."""
        snapshots = dict(self._exchange.stuck)
        for rank, reply in self.census(self._node.receive).items():
            if reply.waiting and reply.may_be_stuck:
                snapshots[rank] = reply.waiting
            else:
                snapshots.pop(rank, None)
        if stuck := stuck_ranks(snapshots):
            self._on_deadlock({rank: snapshots[rank] for rank in sorted(stuck)})
        # Only an exception from a signal handler takes a member out of a stuck set.
        self._exchange.forget(
            [rank for rank, old in self._exchange.stuck.items() if snapshots.get(rank) != old]
        )

    def _answer_roll_call(self, caller: int, _: _RollCall) -> None:
        self._last_roll_call = time.monotonic()
        self._node.notify(caller, self._whereabouts())

    def _whereabouts(self) -> Whereabouts:
        node = self._node
        if node.current_wait:
            endless = node.current_wait.deadline is None
            return Whereabouts(node.snapshot(node.current_wait), endless, False)
        # The caller may now discard this rank's snapshot, though a gather will take it up again.
        node.outdate_snapshot()
        return Whereabouts(node.interrupted_wait, False, node.has_finished)
