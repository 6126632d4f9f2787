"""Ends the whole job after a failure, with each distinct report printed once.

A failing rank tells all others, who flush their output. It then listens for a moment, and leaves
the printing to a lower rank that has failed in the same way.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import zlib
from types import TracebackType
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from pypilot._core.failure import (
    DEADLOCK_STATUS,
    INTERRUPT_STATUS,
    Failure,
    failure_of,
    flush_output,
    print_last_words,
    users_stack,
    with_callers,
)
from pypilot._core.signals import mute_handlers
from pypilot._deadlock.analysis import Snapshot
from pypilot._deadlock.report import Names, deadlock_report, listed, waits_report

if TYPE_CHECKING:
    from pypilot._core.job import Job

_GRACE = 0.12
# If the rank that was to end the job has not done so by then, another does.
_TAKE_OVER_AFTER = 1.5


class _Notice(NamedTuple):
    digest: int


class Unbreakable:
    """Guards a part of a call that others are committed to, and that MPI cannot take back.

    If the program caught an exception from there and went on, it would strand the others, or
    change data that is still in transit. So the job ends, and the call's turn goes to that end.
    """

    def __init__(self, job: Job) -> None:
        self._job = job

    def __enter__(self) -> None:
        pass

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error is not None:
            self.break_off(error)

    def break_off(self, error: BaseException) -> NoReturn:
        mute_handlers()
        assert self._job.node
        self._job.node.give_up_turn()
        self._job.ending.on_exception(with_callers(error))


class Ending:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._under_way = threading.RLock()
        self._lowest_with: dict[int, int] = {}
        if job.node:
            job.node.listeners[_Notice] = self._on_notice

    def on_exception(self, error: BaseException) -> NoReturn:
        mute_handlers()
        failure = failure_of(error, self._job.who)
        if isinstance(error, KeyboardInterrupt):
            self._on_interrupt(failure)
        self.fail(failure)

    def on_overdue_interrupt(self) -> NoReturn:
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        report = f"pypilot: {self._job.who} was interrupted in a long call\n{users_stack(frame)}"
        self._on_interrupt(Failure(report, INTERRUPT_STATUS, "interrupt"))

    def on_deadlock(self, stuck: dict[int, Snapshot]) -> NoReturn:
        mute_handlers()
        job = self._job
        assert job.node
        report = deadlock_report(stuck, self._names(), job.options.unbuffered)
        # The wait that found the deadlock holds the turn, and will never return.
        job.node.give_up_turn()
        self._end(Failure(report, DEADLOCK_STATUS, "deadlock"), stuck)

    def fail(self, failure: Failure) -> NoReturn:
        if self._job.observer:
            self._job.observer.failed(failure.report)
        self._end(failure)

    def _on_interrupt(self, failure: Failure) -> NoReturn:
        """Add where the others were. Ctrl-C reaches all ranks, and one of them speaks for all."""
        node, watch = self._job.node, self._job.watch
        if node and watch and self._job.is_active:
            self._linger(watch.delay)
            if watch.another_is_reporting:
                self._linger(_TAKE_OVER_AFTER)
            replies = watch.census(node.tend)
            waiting = {rank: reply.waiting for rank, reply in replies.items() if reply.waiting}
            finished = [rank for rank, reply in replies.items() if reply.finished]
            busy = [rank for rank in range(node.link.size) if rank not in (*waiting, *finished)]
            lines = [failure.report, "Where the processes were:"]
            lines += waits_report(waiting, self._names())
            for state, ranks in (("computing", busy), ("finished", sorted(finished))):
                if ranks:
                    lines.append(
                        f"  {state}: {listed([self._job.graph.name_of(r) for r in ranks])}"
                    )
            failure = failure._replace(report="\n".join(lines))
        self.fail(failure)

    def _end(self, failure: Failure, stuck: dict[int, Snapshot] | None = None) -> NoReturn:
        job = self._job
        mute_handlers()
        self._under_way.acquire()
        try:
            job.signals.stop_dumping_on_sigterm()
            flush_output()
            if job.is_active and self._another_reports(failure.gist):
                self._linger(_TAKE_OVER_AFTER)
            if stuck and job.observer:
                job.observer.deadlocked(stuck, failure.report)
        finally:
            print_last_words(failure.report)
            if job.node:
                job.node.link.abort(failure.status)
            os._exit(failure.status)

    def _another_reports(self, gist: str) -> bool:
        node = self._job.node
        if node is None:
            return False
        digest = zlib.crc32(gist.encode(errors="replace"))
        node.tend()
        if digest in self._lowest_with:
            return True
        node.notify_all(_Notice(digest))
        self._linger(_GRACE)
        return self._lowest_with.get(digest, node.link.size) < node.link.rank

    def _on_notice(self, sender: int, notice: _Notice) -> None:
        self._lowest_with[notice.digest] = min(sender, self._lowest_with.get(notice.digest, sender))
        # Open MPI ends the other ranks with SIGTERM, and their stacks would bury the report.
        self._job.signals.stop_dumping_on_sigterm()
        flush_output()

    def _linger(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self._job.node and time.monotonic() < until:
            self._job.node.tend()
            time.sleep(0.002)

    def _names(self) -> Names:
        graph = self._job.graph
        return Names(
            [graph.name_of(rank) for rank in range(self._job.size)],
            [channel.name for channel in graph.channels],
        )
