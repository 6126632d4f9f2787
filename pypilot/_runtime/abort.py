"""Ends the whole job after a failure, with each distinct report printed once.

A failing rank tells all others, who flush their output. It then listens for a moment, and leaves
the printing to a lower rank that has failed in the same way.
"""

import sys
import threading
import zlib
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from pypilot._api.context import Context, Phase
from pypilot._base.failure import INTERRUPT_STATUS, Failure, Kind
from pypilot._base.place import user_place
from pypilot._deadlock.analysis import Snapshot
from pypilot._deadlock.report import Names, deadlock_failure
from pypilot._protocol.deadlock_watch import DeadlockWatch
from pypilot._runtime.activity import Activity
from pypilot._runtime.failure import failing_status, failure_of, users_stack
from pypilot._runtime.marks import marks
from pypilot._runtime.output import print_last_words, rescue_output
from pypilot._runtime.picture import COMPUTING, Report, picture
from pypilot._runtime.signals import Signals, mute_handlers
from pypilot._transport.interface import Transport

_GRACE = 0.12
# If the rank that was to end the job has not done so by then, another does.
_TAKE_OVER_AFTER = 1.5


class _Notice(NamedTuple):
    digest: int


class Aborter:
    def __init__(
        self,
        context: Context,
        signals: Signals,
        activity: Activity,
        report: Callable[[Failure], None],
    ) -> None:
        self.watch: DeadlockWatch | None = None
        self._context = context
        self._report = report
        self._signals = signals
        self._activity = activity
        self._under_way = threading.RLock()
        self._is_in_c_exit = False
        self._lowest_with: dict[int, int] = {}
        context.node.listeners[_Notice] = self._on_notice

    def on_exception(self, error: BaseException) -> NoReturn:
        mute_handlers()
        if isinstance(error, KeyboardInterrupt):
            self._activity.note_interrupt(error)
        failure = failure_of(error, self._context.who)
        if isinstance(error, KeyboardInterrupt):
            self._on_interrupt(failure)
        self.fail(failure)

    def on_overdue_interrupt(self) -> NoReturn:
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        who, event = self._context.who, "was interrupted in a long call"
        self._on_interrupt(
            Failure(Kind.INTERRUPT, who, event, users_stack(frame), INTERRUPT_STATUS)
        )

    def on_deadlock(self, stuck: dict[int, Snapshot]) -> None:
        names, unbuffered = self._names(), self._context.options.unbuffered
        if self._context.rescue:
            names = names._replace(finished="returned from the task")
            return self._context.rescue(
                stuck, lambda own: deadlock_failure(own, names, unbuffered).text
            )
        mute_handlers()
        failure = deadlock_failure(stuck, names, unbuffered)
        # The wait that found the deadlock holds the context's lock, and will never return.
        self._context.unlock()
        self._end(failure, stuck)

    def on_c_exit(self, status: int) -> None:
        event = (
            f"was ended by a call of C's exit({status}) under {user_place()}. Fortran's STOP makes "
            "that call. Let the routine return instead."
        )
        failure = Failure(Kind.EXIT, self._context.who, event)
        if status % 256 == 0:
            self._is_in_c_exit = True
            self.fail(failure)
        # The launcher ends the job for this status, and the caller may be MPI itself.
        for observer in self._context.observers:
            observer.failed(failure)
        print_last_words(failure.report)

    def on_os_exit(self, status: int) -> NoReturn:
        event = (
            f"called os._exit({status}) at {user_place()}, in the middle of the job. Return from "
            "the process's function instead, or call pilot.abort() to end the job."
        )
        self.fail(Failure(Kind.EXIT, self._context.who, event, status=failing_status(status)))

    def fail(self, failure: Failure) -> NoReturn:
        for observer in self._context.observers:
            observer.failed(failure)
        self._end(failure)

    @property
    def _transport(self) -> Transport:
        return self._context.transport

    @property
    def _others_listen(self) -> bool:
        return self._transport.size > 1 and self._context.phase is not Phase.OVER

    def _on_interrupt(self, failure: Failure) -> NoReturn:
        """Add where the others were. Ctrl-C reaches all ranks, and one of them speaks for all."""
        if self.watch and self._others_listen:
            self._linger(self.watch.delay)
            if self.watch.another_is_reporting:
                self._linger(_TAKE_OVER_AFTER)
            replies = self.watch.locate_all(self._context.tend, wants_report=True)
            reports = [
                replies[rank].report
                if rank in replies
                else Report(rank, name, COMPUTING, note="no answer, as from a long C call")
                for rank, name in enumerate(self._names().processes)
            ]
            lines = picture(reports, [COMPUTING])
            failure = failure.with_lines("Where the processes were:", *lines)
        self.fail(failure)

    def _end(self, failure: Failure, stuck: dict[int, Snapshot] | None = None) -> NoReturn:
        mute_handlers()
        self._under_way.acquire()
        try:
            self._signals.prepare_for_abort()
            rescue_output()
            # In a simulation no other rank can be failing at this moment.
            may_be_one_of_many = self._others_listen and not self._transport.is_simulated
            if may_be_one_of_many and self._another_reports(failure.gist):
                self._linger(_TAKE_OVER_AFTER)
            for observer in self._context.observers if stuck else ():
                observer.deadlocked(stuck or {}, failure)
        finally:
            try:
                self._report(failure)
                marks.tell("exits" if self._is_in_c_exit else "fails", failure.status)
            finally:
                self._transport.abort(failure.status)

    def _another_reports(self, gist: str) -> bool:
        digest = zlib.crc32(gist.encode(errors="replace"))
        self._context.tend()
        if digest in self._lowest_with:
            return True
        self._context.node.notify_all(_Notice(digest))
        self._linger(_GRACE)
        return self._lowest_with.get(digest, self._transport.size) < self._transport.rank

    def _on_notice(self, sender: int, notice: _Notice) -> None:
        self._lowest_with[notice.digest] = min(sender, self._lowest_with.get(notice.digest, sender))
        self._signals.prepare_for_abort()
        rescue_output()

    def _linger(self, seconds: float) -> None:
        self._transport.wait(
            lambda: False, self._transport.now() + seconds, lambda _: self._context.tend()
        )

    def _names(self) -> Names:
        graph = self._context.graph
        return Names(
            [graph.name_of(rank) for rank in range(self._transport.size)],
            [channel.name for channel in graph.channels],
        )
