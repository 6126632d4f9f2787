"""One configuration's life on this rank: configuring, running, and the clean end."""

import math
import os
import time
from collections.abc import Callable
from typing import NoReturn

from pypilot._api.context import Context, Phase
from pypilot._api.observer import Observer
from pypilot._base import stderr
from pypilot._base.failure import Failure, Kind
from pypilot._base.place import user_place
from pypilot._deadlock.exchange import Exchange, seniorities
from pypilot._protocol.deadlock_watch import DeadlockWatch
from pypilot._runtime.abort import Aborter
from pypilot._runtime.activity import Activity
from pypilot._runtime.failure import failure_of, with_callers
from pypilot._runtime.helper_thread import HelperThread
from pypilot._runtime.marks import marks
from pypilot._runtime.output import buffer_by_line, flush_output, usage
from pypilot._runtime.picture import Report
from pypilot._runtime.signals import Signals, mute_handlers, seconds_to_alarm
from pypilot._runtime.stall_watch import StallWatch
from pypilot._runtime.start_check import StartCheck, Verdict, first_difference
from pypilot._runtime.unread import check_received, check_unread
from pypilot._transport.interface import Transport
from pypilot._transport.slow_start import patience

# For so long, `pypilot status` watches a process that seems to compute for polls.
_GLANCE_SECONDS = 0.03


class Job:
    def __init__(self, transport: Transport, report: Callable[["Job", Failure], None]) -> None:
        """`report` tells the user of a failure that ends the job."""
        self.began = time.perf_counter()
        self.pid = os.getpid()
        self.transport = transport
        # The size that the program is told. A serial job may grow when it starts.
        self.size = transport.size
        # The folder in which this rank keeps what a replay needs.
        self.recording: str | None = None
        self.context = Context(transport, self._break_off)
        # A rank that is alone has no others to end, so its errors reach the program as usual.
        self.is_alone = transport.size == 1
        # After `start`, unlike `run`, the workers are gone for good.
        self.workers_exit = False
        self.early_notes: list[str] = []
        self._past_observers: list[Observer] = []
        self.signals = Signals(watch_interrupts=transport.allows_helper_thread)
        self.activity = Activity(self.context)
        self._stall_watch = StallWatch(self.context, self.activity)
        marks.describe, marks.job = self._describe, self
        self.aborter = Aborter(
            self.context, self.signals, self.activity, lambda failure: report(self, failure)
        )
        self._helper: HelperThread | None = None
        if transport.allows_helper_thread:
            self._helper = HelperThread(self._chores, self.context.who)
            transport.before_shutdown(self._helper.retire)
        transport.introduce(self.context.who, self.context.tend)
        buffer_by_line()
        if not self.is_alone:
            usage.watch()
            self.signals.end_with_launcher()
            self.signals.watch_c_exit(self._on_c_exit)
            # `pypilot run` and a simulation see every way of leaving, from outside the process.
            if not marks.is_connected and not transport.is_simulated:
                self.signals.watch_os_exit(self._on_os_exit)

    @property
    def is_active(self) -> bool:
        return self.context.phase is not Phase.OVER

    def use(self, transport: Transport) -> None:
        """Change the transport as the job starts: for one that has more ranks, or that records."""
        if self.is_alone and transport.size > 1:
            self.is_alone = False
            self.signals.watch_c_exit(self._on_c_exit)
        self.transport = transport
        self.context.use(transport)

    def show_name(self) -> None:
        self.transport.introduce(self.context.who, self.context.tend)
        if self._helper:
            self._helper.relabel(self.context.who)

    def log(self, text: str) -> None:
        if self.context.phase is Phase.CONFIGURING and self.context.options.recording:
            self.early_notes.append(text)
        for observer in self.context.observers:
            observer.note(text)

    def meet_the_others(self) -> None:
        """Wait until all ranks are about to start, and refuse unless they have the same graph."""
        context, options = self.context, self.context.options
        usage.release()
        ends = [(channel.writer.rank, channel.reader.rank) for channel in context.graph.channels]
        ends += [(q.writer.rank, reader.rank) for q in context.graph.queues for reader in q.readers]
        size = max(self.transport.size, len(context.graph.processes))
        exchange = Exchange(context.rank, seniorities(size, ends))
        self.aborter.watch = DeadlockWatch(
            context.node, exchange, self.aborter.on_deadlock, seconds_to_alarm
        )
        self.aborter.watch.describe = lambda: self.activity.report(was_interrupted=True)
        self.show_name()
        marks.introduce(context.graph.name_of(context.rank))

        outline = [
            *context.graph.outline(),
            f"the options d={options.unbuffered}, j={options.trace}, c={options.call_log}, "
            f"log={options.log_name is not None}",
        ]
        check = StartCheck(self.transport, outline)
        marks.tell("joined", context.who)
        self._await_start(check)
        verdict = check.verdict()
        if verdict.leaver is not None:
            self.aborter.fail(self.early_exit(verdict))
        if verdict.graphs_differ:
            # The phase stays, so that if this error is not caught it is printed once.
            raise first_difference(self.transport, outline)

    def _await_start(self, check: StartCheck) -> None:
        context, seconds = self.context, patience(self.context.rank)
        due = math.inf if self.transport.is_simulated else time.monotonic() + seconds

        def is_complete() -> bool:
            nonlocal due
            if time.monotonic() > due:
                due = math.inf
                stderr.say(
                    f"{context.who} has waited {seconds} s at {user_place()} for all the "
                    "others to finish configuring and start."
                )
            return check.is_complete()

        self.activity.is_meeting = True
        try:
            with context:
                context.node.serve_until(is_complete)
        finally:
            self.activity.is_meeting = False

    def early_exit(self, verdict: Verdict) -> Failure:
        name = self.context.graph.name_of(verdict.leaver or 0)
        who = f"process {name!r} (rank {verdict.leaver})"
        event = (
            "exited during configuration, while others went on to start. Every rank must reach "
            "pilot.start() or pilot.run()."
        )
        return Failure(Kind.EARLY_EXIT, who, event, status=verdict.leaver_status or 1)

    def finish(self) -> None:
        """Wait for all processes, so that nothing is in flight when MPI ends."""
        context, node = self.context, self.context.node
        for observer in context.observers:
            observer.finished()
        context.set_phase(Phase.FINISHING)
        flush_output()
        with context:
            node.finish()
            self._stall_watch.finish()
            check_unread(context)
            node.finish_sending()
            node.serve_until(self.transport.start_maximum([0])[0])
            node.await_peers()
            check_received(context)
        self.close()

    def fail(self, error: BaseException) -> None:
        """End the job for an exception. Only a rank that is alone returns, to raise it."""
        if not self.is_alone:
            self.aborter.on_exception(error)
        for observer in self.context.observers:
            observer.failed(failure_of(error, self.context.who))
        self.close()

    def note_late_failure(self, failure: Failure) -> None:
        """The job has ended, but the program has failed after it, which a trace must say."""
        while self._past_observers:
            self._past_observers.pop().failed(failure)

    def close(self) -> None:
        self.activity.is_leaving = self.workers_exit and self.context.rank > 0
        self.context.set_phase(Phase.OVER)
        usage.release()
        while self.context.observers:
            self._past_observers.append(self.context.observers.pop())
            self._past_observers[-1].close()
        if self._helper:
            self._helper.retire()
        if self.transport.is_usable():
            self.transport.close()
        marks.tell("left")
        # A crash after the job is reported too, unless pypilot was a guest in another program.
        if not self.workers_exit and not self.transport.is_lasting:
            self.release()

    def release(self) -> None:
        """Give the process back as it was found."""
        self.signals.restore()
        # Through the job, this would keep the program's globals from being freed.
        marks.describe, marks.job = lambda: None, None
        if self._helper:
            self._helper.dismiss()

    def _describe(self) -> Report:
        self.activity.look_for_polls(_GLANCE_SECONDS)
        return self.activity.report()

    def _break_off(self, error: BaseException) -> NoReturn:
        mute_handlers()
        # The call that holds the context's lock will never return.
        self.context.unlock()
        self.aborter.on_exception(with_callers(error))

    def _on_c_exit(self, status: int) -> None:
        if self.is_active:
            self.aborter.on_c_exit(status)

    def _on_os_exit(self, status: int) -> None:
        if self.is_active:
            self.aborter.on_os_exit(status)

    def _chores(self) -> bool:
        try:
            if self.signals.interrupt_is_overdue():
                self.aborter.on_overdue_interrupt()
            self.activity.sample()
            return self.context.tend()
        except Exception as error:
            self.aborter.on_exception(error)
