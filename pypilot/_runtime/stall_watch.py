"""Says once that a job only polls, which no deadlock analysis can prove to be endless.

A poller that has long been idle asks the others, one at a time, and prints the picture if all have
been idle as long. It stops at the first who has not, and later begins again with that one. It also
stops at a poller of lower rank, who speaks for both. So a large job costs few messages.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from pypilot._api.context import Context
from pypilot._base import stderr
from pypilot._runtime.activity import Activity
from pypilot._runtime.picture import POLLING, Report, picture

# Tests shorten this.
STALL_SECONDS = 10.0
_RETRY_SECONDS = 0.5


class _AreYouIdle(NamedTuple):
    pass


class _Idleness(NamedTuple):
    report: Report | None  # None unless it has been idle for long
    has_told: bool


class StallWatch:
    def __init__(self, context: Context, activity: Activity) -> None:
        self._context, self._node, self._activity = context, context.node, activity
        self._reports: dict[int, Report] = {}
        self._next = context.rank - 1
        self._retry_at = 0.0
        self._is_asking = self._has_told = False
        self._node.listeners[_AreYouIdle] = self._answer
        self._node.listeners[_Idleness] = self._hear
        activity.after_poll = self._review

    def finish(self) -> None:
        """No answer may be on its way when the job ends."""
        if self._is_asking:
            self._node.serve_until(lambda: not self._is_asking)

    def _own_report(self) -> Report | None:
        if self._activity.idle_seconds < STALL_SECONDS:
            return None
        report = self._activity.report()
        return report if self._activity.idle_seconds >= STALL_SECONDS else None

    def _review(self) -> None:
        is_due = not (self._is_asking or self._has_told) and time.monotonic() > self._retry_at
        is_real = not self._context.transport.is_simulated  # A simulation's scheduler sees to this.
        if is_due and is_real and self._activity.idle_seconds >= STALL_SECONDS:
            self._reports.clear()
            self._ask()

    def _ask(self) -> None:
        size = self._context.transport.size
        self._next = (self._next - (self._next % size == self._context.rank)) % size
        self._is_asking = True
        self._node.notify(self._next, _AreYouIdle())

    def _answer(self, caller: int, _: _AreYouIdle) -> None:
        self._node.notify(caller, _Idleness(self._own_report(), self._has_told))

    def _hear(self, rank: int, answer: _Idleness) -> None:
        context, report = self._context, answer.report
        self._is_asking, self._retry_at = False, time.monotonic() + _RETRY_SECONDS
        self._has_told |= answer.has_told
        if not report or self._has_told or not context.is_running:
            return
        if report.state == POLLING and rank < context.rank:
            return
        self._reports[rank] = report
        if len(self._reports) < context.transport.size - 1:
            self._next -= 1
            self._ask()
        elif own := self._own_report():
            self._has_told = True
            reports = sorted([own, *self._reports.values()])
            stderr.say(stall_notice(reports))


def stall_notice(reports: Sequence[Report]) -> str:
    news = f"no message has moved for {STALL_SECONDS:g} s, and every process only waits or polls"
    return "\n".join([f"{news}, so the job may never end", *picture(reports)])
