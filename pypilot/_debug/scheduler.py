"""Runs one simulated job: it forks the ranks, gives one the turn at a time, and ends them all."""

import contextlib
import os
import select
import selectors
import signal
import socket
import time
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pypilot._base.failure import DEADLOCK_STATUS, INTERRUPT_STATUS
from pypilot._debug.held_data import HeldData
from pypilot._debug.order import Order
from pypilot._debug.turns import Seat, Turns
from pypilot._job.settings import Settings
from pypilot._os.signals import WakeupPipe, signal_name
from pypilot._runtime import stall_watch
from pypilot._runtime.picture import COMPUTING, FINISHED, POLLING, WAITING, Report
from pypilot._transport import wire

_READ_BYTES = 128 * 1024
_NAMED_AFTER = 3.0
_MOST_NAMED = 3
_TURN_AFTER_CTRL_C = 0.5
# A terminal sends Ctrl-C to the ranks too. If none has shown it by then, it is passed on.
_PASS_ON_AFTER = 0.2
_LAST_WORDS_TIME = 1.0
# A process that keeps its turn for longer has done more than poll.
_POLLING_TURN = 1.0
_OVERDUE_STATUS = 124
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass
class Outcome:
    status: int = 0
    # Why the scheduler ended the run, where no rank could report.
    cause: str = ""
    # What the ranks have handed over for `pypilot.testing`, by kind and rank.
    pickles: dict[tuple[str, int], bytes] = field(default_factory=dict)
    # How many envelopes and pieces of bulk data were sent in all.
    posts: int = 0
    # The modules that ranks had to import for themselves.
    imported: set[str] = field(default_factory=set)
    # Under `check`, the paths that ranks were about to change, each with whether it was new.
    files: dict[str, bool] = field(default_factory=dict)
    has_job: bool = False
    depends_on_timing: bool = False
    has_short_timeout: bool = False
    has_long_timeout: bool = False


class _Rank:
    def __init__(self, seat: Seat) -> None:
        self.seat = seat
        # It has neither until it is forked, and the MAIN of a serial fallback has only a line.
        self.descriptor = -1
        self.pid: int | None = None
        self.name = f"rank {seat.rank}"
        self.received = bytearray()
        self.asked = self.answered = self.ticket = 0
        self.is_in_job = self.has_left_a_job = self.may_go = self.is_asleep = False
        self.account: Report | None = None
        self.account_at = self.finished_at = 0.0


class Scheduler:
    def __init__(
        self,
        settings: Settings,
        become_rank: Callable[[int, int], NoReturn],
        note: Callable[[str], None],
    ) -> None:
        """`become_rank` runs in each child, with its rank and the descriptor of its line."""
        self._settings = settings
        self._become_rank = become_rank
        self._note = note
        self._turns = Turns(Order(settings.seed))
        self._ranks: list[_Rank] = []
        self._unforked: dict[_Rank, None] = {}
        self._lines: set[int] = set()
        self._alive = 0
        self._exiting: list[int] = []
        self._outcome = Outcome()
        self._held = HeldData()
        self._is_over = False
        self._selector = selectors.DefaultSelector()
        self._handlers = {number: signal.getsignal(number) for number in _SIGNALS}
        self._running: _Rank | None = None
        self._turn_began = 0.0
        self._longest_turn = settings.longest_turn
        self._is_debugging = False
        # Ranks that have overstayed their turn and run on, and ranks with an alarm due.
        self._running_beside: set[_Rank] = set()
        self._alarmed: set[_Rank] = set()
        self._named: set[_Rank] = set()
        self._has_named_polling = False
        self._began = self._active_at = time.monotonic()
        self._meetings: dict[Hashable, dict[int, Any]] = {}
        self._meeting_sizes: dict[Hashable, int] = {}
        self._first_gone: _Rank | None = None
        self._interrupted_at = self._pass_on_at = 0.0

    def run(self) -> Outcome:
        with self._selector:
            self._watch_signals()
            try:
                self._begin()
                while self._alive and not self._is_over:
                    self._step()
            finally:
                self._end_all()
                self._restore_signals()
        return self._outcome

    def _begin(self) -> None:
        caller = self._settings.caller
        if self._settings.task == "fallback":
            self._running = self._admit()
            self._connect(self._running, caller)
            self._turn_began = time.monotonic()
        elif caller >= 0:
            self._selector.register(caller, selectors.EVENT_READ, self._on_caller_gone)
        self._on_grow(None, self._settings.size)

    def _admit(self) -> _Rank:
        self._ranks.append(_Rank(self._turns.add_seat()))
        self._alive += 1
        return self._ranks[-1]

    def _connect(self, rank: _Rank, descriptor: int) -> None:
        rank.descriptor = descriptor
        self._lines.add(descriptor)
        self._selector.register(descriptor, selectors.EVENT_READ, lambda: self._hear(rank))

    def _fork(self, rank: _Rank) -> None:
        try:
            ours, theirs = (end.detach() for end in socket.socketpair())
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                # The only other threads are those of NumPy's BLAS, which stops them for a fork.
                rank.pid = os.fork()
        except OSError as error:
            self._fail(1, f"{rank.name} of {len(self._ranks)} cannot be started: {error}")
            return
        if not rank.pid:
            try:
                self._restore_signals()
                self._selector.close()
                for descriptor in {ours, self._settings.caller, *self._lines} - {-1}:
                    os.close(descriptor)
                self._become_rank(rank.seat.rank, theirs)
            finally:
                os._exit(1)
        os.close(theirs)
        self._connect(rank, ours)
        del self._unforked[rank]

    @property
    def _is_paced(self) -> bool:
        return self._settings.task == "fallback" or bool(self._running_beside or self._alarmed)

    def _step(self) -> None:
        turns = self._turns
        if self._running is None and (seat := turns.next_turn(self._is_paced)):
            self._give_turn(self._ranks[seat.rank])
        patience: float | None
        if self._is_over:
            return
        if self._unforked:
            # The next is made while this one runs.
            self._fork(next(iter(self._unforked)))
            patience = 0
        elif self._running:
            patience = self._mind_long_turn(self._running)
        elif (due := turns.next_timer()) is not None:
            patience = min(due - turns.now, 3600)
        elif self._running_beside or self._alarmed:
            patience = None
        else:
            self._fail(DEADLOCK_STATUS, "deadlock: all processes wait, and none can ever go on")
            return
        began, is_paced = time.monotonic(), self._is_paced and not self._is_debugging
        if self._pass_on_at:
            patience = self._mind_interrupt(began)
        if limit := self._settings.run_limit:
            if (left := self._began + limit - began) <= 0:
                who = f", with {self._running.name} running" if self._running else ""
                self._fail(
                    _OVERDUE_STATUS, f"the run has passed its --run-limit of {limit:g} s{who}"
                )
                return
            patience = min(left, 3600 if patience is None else patience)
        events = self._selector.select(patience)
        if is_paced or (self._is_paced and not self._running):
            turns.now += time.monotonic() - began
        for key, _ in events:
            if not self._is_over:
                key.data()

    def _give_turn(self, rank: _Rank) -> None:
        seat = rank.seat
        if rank in self._unforked:
            self._fork(rank)
        if self._is_over:
            return
        self._running, self._turn_began = rank, time.monotonic()
        self._alarmed.discard(rank)
        mail, seat.mail = seat.mail, []
        self._answer(rank, (seat.outcome, self._turns.now - seat.paused_at, mail))

    def _answer(self, rank: _Rank, answer: tuple[Any, ...]) -> None:
        rank.answered = rank.asked
        unsent = memoryview(wire.framed(answer))
        # If the rank has died, reading from it will tell.
        with contextlib.suppress(ConnectionError):
            while unsent:
                unsent = unsent[os.write(rank.descriptor, unsent) :]

    def _mind_long_turn(self, rank: _Rank) -> float | None:
        """Name a rank that holds up the others, and in the end let them run beside it."""
        if self._is_debugging:
            return None
        held = time.monotonic() - self._turn_began
        named_after = min(_NAMED_AFTER, self._longest_turn)
        if held < named_after:
            return named_after - held
        is_news = rank not in self._named and len(self._named) < _MOST_NAMED
        if is_news and self._turns.anyone_is_ready and not self._interrupted_at:
            self._named.add(rank)
            self._note(
                f"{rank.name} has kept its turn for {named_after:g} s while others are ready. If "
                "it waits for one of them, say through a file, use a channel. After "
                f"{self._longest_turn:g} s they run beside it, in an order that may not repeat."
            )
        if held < self._longest_turn:
            return self._longest_turn - held
        self._running_beside.add(rank)
        self._running = None
        return 0

    def _hear(self, rank: _Rank) -> None:
        try:
            chunk = os.read(rank.descriptor, _READ_BYTES)
        except ConnectionResetError:
            chunk = b""
        if not chunk:
            self._on_gone(rank, self._bury(rank))
        rank.received += chunk
        while frame := wire.first_frame(rank.received):
            (word, *details), length = frame
            del rank.received[:length]
            getattr(self, f"_on_{word}")(rank, *details)

    # What a rank may say.

    def _on_post(self, rank: _Rank, targets: Sequence[int], key: Hashable, data: Any) -> None:
        self._outcome.posts += len(targets)
        self._active_at = time.monotonic()
        for target in targets:
            self._turns.post(rank.seat.rank, target, (key, self._held.to_deliver(data)))

    def _on_fetch(self, rank: _Rank, ticket: int) -> None:
        rank.ticket = ticket

    def _on_pause(
        self, rank: _Rank, serial: int, reason: int, seconds: float | None, polls: int, alarm: bool
    ) -> None:
        if reason == wire.INTERRUPTED:
            self._pass_on_at = 0
        if serial <= rank.asked:
            if serial > rank.answered:
                self._turns.wake(rank.seat, wire.WOKEN)
            return
        rank.asked = serial
        if reason == wire.FETCH:
            self._answer(rank, (wire.WOKEN, 0, [(wire.PIECE, self._held.next_piece(rank.ticket))]))
            return
        if rank.is_asleep or time.monotonic() > self._turn_began + _POLLING_TURN:
            self._active_at = time.monotonic()
        rank.is_asleep = reason == wire.SLEEP
        self._take_back_turn(rank)
        if alarm:
            self._alarmed.add(rank)
        self._turns.pause(rank.seat, reason, seconds, polls, self._is_paced)

    def _on_account(
        self, rank: _Rank, fields: tuple[Any, ...], names: list[str], finished: list[int]
    ) -> None:
        """Say, or under `check` fail, if all that have not finished have long waited or polled."""
        now = time.monotonic()
        rank.account, rank.account_at = Report(*fields), now
        for number in finished:
            self._ranks[number].finished_at = now
        others_work = self._running_beside or any(
            one.is_asleep and one.seat.is_waiting for one in self._ranks
        )
        if rank.account.state == COMPUTING or others_work:
            self._active_at = now
        is_stalled = now > self._active_at + stall_watch.STALL_SECONDS
        if is_stalled and rank.account.state == POLLING and not self._has_named_polling:
            self._has_named_polling = True
            # A rank that waits gives no accounts, so its last may be an old one.
            reports = [
                one.account
                if one.account and one.account.state == POLLING and one.account_at > self._active_at
                else Report(
                    number, name, FINISHED if one.finished_at > self._active_at else WAITING
                )
                for number, (name, one) in enumerate(zip(names, self._ranks, strict=False))
            ]
            if self._settings.task == "check":
                self._fail(DEADLOCK_STATUS, stall_watch.stall_notice(reports))
            else:
                self._note(stall_watch.stall_notice(reports))

    def _take_back_turn(self, rank: _Rank) -> None:
        self._running_beside.discard(rank)
        if self._running is rank:
            self._running = None

    def _on_join(self, rank: _Rank, job: Hashable, size: int, value: list[int] | bytes) -> None:
        values = self._meetings.setdefault(job, {})
        values[rank.seat.rank] = value
        self._meeting_sizes[job] = size
        if len(values) < size:
            self._refuse_to_wait_for_the_dead()
            return
        del self._meetings[job]
        result = [values[number] for number in sorted(values)]
        if isinstance(value, list):
            result = [max(column) for column in zip(*result, strict=True)]
        for number in sorted(values):
            self._turns.hand(self._ranks[number].seat, (wire.MEETING_OVER, result))

    def _on_grow(self, _: _Rank | None, size: int) -> None:
        while len(self._ranks) < size:
            rank = self._admit()
            self._unforked[rank] = None
            # Its first pause is taken as read, so that no race decides the order.
            self._on_pause(rank, 1, wire.YIELD, None, 0, False)

    def _on_new_program(self, rank: _Rank) -> None:
        rank.asked = rank.answered = 0

    def _on_name(self, rank: _Rank, name: str) -> None:
        rank.name = name

    def _on_in_job(self, rank: _Rank, is_in_job: bool) -> None:
        rank.is_in_job = is_in_job
        self._outcome.has_job = True
        rank.has_left_a_job |= not is_in_job

    def _on_leave(self, rank: _Rank) -> None:
        rank.may_go = True

    def _on_nap(self, rank: _Rank, seconds: float) -> None:
        self._turn_began = time.monotonic() + seconds

    def _on_debugging(self, _: _Rank) -> None:
        self._is_debugging = True

    def _on_file(self, _: _Rank, path: str, is_new: bool) -> None:
        self._outcome.files.setdefault(path, is_new)

    def _on_depends_on_timing(self, _: _Rank) -> None:
        self._outcome.depends_on_timing = True

    def _on_has_short_timeout(self, _: _Rank) -> None:
        self._outcome.depends_on_timing = self._outcome.has_short_timeout = True

    def _on_has_long_timeout(self, _: _Rank) -> None:
        self._outcome.has_long_timeout = True

    def _on_pickle(self, rank: _Rank, kind: str, pickled: bytes) -> None:
        self._outcome.pickles[kind, rank.seat.rank] = pickled

    def _on_abort(self, rank: _Rank, status: int) -> None:
        rank.may_go = True
        self._fail(status)

    # How a job ends.

    def _on_exiting(self, rank: _Rank, status: int, imported: list[str]) -> None:
        assert rank.pid
        self._outcome.imported.update(imported)
        # A rank that is alone may configure and never start, as it does to print its usage.
        rank.is_in_job &= len(self._ranks) > 1
        self._exiting.append(rank.pid)
        self._remove(rank)
        self._on_gone(rank, status)

    def _on_gone(self, rank: _Rank, status: int) -> None:
        if rank.pid is None and not rank.may_go:
            self._fail(1)
        elif status < 0:
            self._fail(128 - status, f"{rank.name} was killed by {signal_name(-status)}")
        elif rank.is_in_job:
            self._fail(status or 1, f"{rank.name} ended in mid-job, with status {status}")
        elif status and not rank.has_left_a_job:
            self._fail(status)
        else:
            self._outcome.status = self._outcome.status or status
            if not self._first_gone or rank.seat.rank < self._first_gone.seat.rank:
                self._first_gone = rank
            self._refuse_to_wait_for_the_dead()

    def _refuse_to_wait_for_the_dead(self) -> None:
        gone = self._first_gone
        if gone and any(gone.seat.rank < self._meeting_sizes[job] for job in self._meetings):
            self._fail(
                1,
                f"{gone.name} has exited, while others went on to start a job. Every rank must "
                "reach pi.configure(), and then pilot.start() or pilot.run().",
            )

    def _remove(self, rank: _Rank) -> None:
        self._selector.unregister(rank.descriptor)
        self._lines.remove(rank.descriptor)
        os.close(rank.descriptor)
        self._alive -= 1
        self._turns.remove(rank.seat)
        self._take_back_turn(rank)
        self._alarmed.discard(rank)

    def _bury(self, rank: _Rank) -> int:
        self._remove(rank)
        return _status_of(rank.pid) if rank.pid else 0

    def _fail(self, status: int, cause: str = "") -> None:
        if not self._is_over:
            self._is_over = True
            self._outcome.status = status
            self._outcome.cause = cause

    def _end_all(self) -> None:
        """Let each paused rank write out what it has printed, and leave no process behind."""
        deadline = time.monotonic() + _LAST_WORDS_TIME
        for rank in self._ranks:
            if rank.seat.is_gone or rank in self._unforked:
                continue
            is_paused = rank.asked > rank.answered
            if is_paused:
                self._answer(rank, (wire.JOB_ENDED, 0, []))
            if is_paused or rank.may_go:
                hangup = select.poll()
                hangup.register(rank.descriptor, select.POLLHUP)
                hangup.poll(max(deadline - time.monotonic(), 0) * 1000)
            if rank.pid:
                os.kill(rank.pid, signal.SIGKILL)
            self._bury(rank)
        # A library may still crash in its exit handler.
        if (status := min(map(_status_of, self._exiting), default=0)) < 0:
            self._fail(128 - status, f"a process was killed by {signal_name(-status)} at its exit")

    def _on_caller_gone(self) -> None:
        # The server leads a group of its own, which also holds what the ranks have started.
        os.killpg(0, signal.SIGKILL)

    def _watch_signals(self) -> None:
        self._wakeups = WakeupPipe()
        self._selector.register(self._wakeups, selectors.EVENT_READ, self._on_signals)
        for number, handler in self._handlers.items():
            if handler != signal.SIG_IGN:
                signal.signal(number, lambda *_: None)

    def _restore_signals(self) -> None:
        self._wakeups.close()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _on_signals(self) -> None:
        for number in self._wakeups.take():
            self._on_signal(number)

    def _on_signal(self, number: int) -> None:
        now = time.monotonic()
        if number == signal.SIGTERM:
            # Its stack shows where the job was.
            if self._running and self._running.pid:
                os.kill(self._running.pid, signal.SIGTERM)
                self._running.may_go = True
            self._fail(128 + number, "the simulation was ended by SIGTERM")
        elif self._interrupted_at and self._running_beside and now > self._interrupted_at + 1:
            self._fail(INTERRUPT_STATUS, "the simulation was interrupted")
        elif not self._is_debugging:
            self._interrupted_at, self._pass_on_at = now, now + _PASS_ON_AFTER
            self._longest_turn = _TURN_AFTER_CTRL_C

    def _mind_interrupt(self, now: float) -> float:
        if now < self._pass_on_at:
            return min(self._pass_on_at - now, 0.01)
        self._pass_on_at = 0
        for rank in self._ranks:
            if rank.pid and not rank.seat.is_gone:
                os.kill(rank.pid, signal.SIGINT)
        return 0


def _status_of(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
