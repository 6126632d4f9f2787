"""Joins the exchange to a rank's waits, and asks all ranks where they are for a report."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pypilot._deadlock.absentees import stuck_with_teams
from pypilot._deadlock.analysis import Snapshot, stuck_ranks
from pypilot._deadlock.exchange import Exchange, Question, SnapshotReply
from pypilot._protocol.node import Node, Wait

# Shorter waits cost no control message. Ranks are staggered over a further span, so that of many
# in one plight only the first asks all the others.
_PATIENCE = 0.25
_STAGGER = 0.2
_REPLY_TIME = 0.4
# The share of a waiting rank's time that the analysis may take.
_REVIEW_SHARE = 0.03


class _WhereAreYou(NamedTuple):
    wants_report: bool = False


class Whereabouts(NamedTuple):
    waiting: Snapshot | None
    may_be_stuck: bool
    finished: bool
    report: Any = None
    # `waiting`, as the analysis must take it.
    with_tasks: Snapshot | None = None


class DeadlockWatch:
    def __init__(
        self,
        node: Node,
        exchange: Exchange,
        on_deadlock: Callable[[dict[int, Snapshot]], None],
        seconds_to_alarm: Callable[[], float],
    ) -> None:
        """`seconds_to_alarm` says how soon something outside the job may end a wait, or gives 0."""
        self._node = node
        self.describe: Callable[[], object] = lambda: None
        """Gives the report that `locate_all` may ask for."""
        self._transport = node.transport
        self._exchange = exchange
        self._seconds_to_alarm = seconds_to_alarm
        self._on_deadlock = on_deadlock
        self.delay = _STAGGER * node.transport.rank / node.transport.size
        self._next_review = 0.0
        self._version = 0
        self._reviewed: Snapshot
        self._last_asked = -float("inf")
        self._replies: dict[int, Whereabouts] = {}
        node.listeners[Question] = node.listeners[SnapshotReply] = exchange.receive
        node.listeners[_WhereAreYou] = self._tell_whereabouts
        node.listeners[Whereabouts] = self._replies.__setitem__
        node.on_long_wait = self._review

    @property
    def another_is_reporting(self) -> bool:
        return self._transport.now() < self._last_asked + 2 * _REPLY_TIME

    def locate_all(
        self, receive: Callable[[], object], wants_report: bool = False
    ) -> dict[int, Whereabouts]:
        """Ask every rank where it is. One inside a long C call may not answer in time."""
        node = self._node
        self._replies.clear()
        self._replies[node.transport.rank] = self._whereabouts(wants_report)
        node.notify_all(_WhereAreYou(wants_report))

        def all_replied() -> bool:
            receive()
            return len(self._replies) == node.transport.size

        self._transport.wait(all_replied, self._transport.now() + _REPLY_TIME)
        return dict(self._replies)

    def _review(self, wait: Wait, now: float) -> None:
        assert wait.began is not None
        if wait.deadline is not None:
            return
        if now < max(wait.began + _PATIENCE + self.delay, self._next_review):
            return
        if not self._is_endless(wait):
            return
        began = self._transport.processor_time()
        snapshot = self._node.snapshot(wait)
        if snapshot.version != self._version:
            self._version, self._reviewed = snapshot.version, self._node.with_tasks(snapshot)
            self._node.greet(self._reviewed.needs)
        for rank, message in self._exchange.review(self._reviewed):
            self._node.notify(rank, message)
        self._next_review = now + (self._transport.processor_time() - began) / _REVIEW_SHARE
        if self._exchange.stuck and not self.another_is_reporting:
            self._confirm()

    def _is_endless(self, wait: Wait) -> bool:
        now = self._transport.now()
        # Only the first alarm counts, or a handler that sets the next would hide a deadlock.
        if wait.excused_until is None:
            wait.excused_until = now + self._seconds_to_alarm()
        return wait.deadline is None and now >= wait.excused_until

    def _confirm(self) -> None:
        """Widen the stuck core to all who are stuck with it."""
        snapshots = dict(self._exchange.stuck)
        replies = self.locate_all(self._node.receive)
        for rank, reply in replies.items():
            if reply.with_tasks and reply.may_be_stuck:
                snapshots[rank] = reply.with_tasks
            else:
                snapshots.pop(rank, None)
        if stuck := stuck_ranks(snapshots):
            finished = {rank for rank, reply in replies.items() if reply.finished}
            waits = {r: (r in replies and replies[r].waiting) or s for r, s in snapshots.items()}
            # In a task's team the job goes on, and the stuck ranks are thrown out of their waits.
            self._exchange.forget(stuck)
            self._on_deadlock(stuck_with_teams(stuck, waits, finished))
        # Only an exception from a signal handler takes a member out of a stuck set.
        self._exchange.forget(
            [rank for rank, old in self._exchange.stuck.items() if snapshots.get(rank) != old]
        )

    def _tell_whereabouts(self, caller: int, question: _WhereAreYou) -> None:
        self._last_asked = self._transport.now()
        self._node.notify(caller, self._whereabouts(question.wants_report))

    def _whereabouts(self, wants_report: bool) -> Whereabouts:
        node, report = self._node, self.describe() if wants_report else None
        if node.current_wait:
            endless = self._is_endless(node.current_wait)
            waiting = node.snapshot(node.current_wait)
            return Whereabouts(waiting, endless, False, report, node.with_tasks(waiting))
        # The caller may now discard this rank's snapshot, though a gather will take it up again.
        node.outdate_snapshot()
        return Whereabouts(node.interrupted_wait, False, node.has_finished, report)
