"""A simulated rank's line to its scheduler: it holds the turn, the mail and the rank's clock.

A signal's handler may raise after any call. So bytes are read and written through `map`, which
leaves no such moment between moving them and noting that they have moved.
"""

import contextlib
import math
import os
import signal
import sys
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NoReturn

from pypilot._transport import wire

real_sleep = time.sleep

_READ_BYTES = 64 * 1024
# This many polls that find nothing are each a plain change of turn. After them the rank counts as
# one that cannot run: it pauses for a while, and then makes many polls in one turn.
_EAGER_POLLS = 32
_MOST_POLLS_A_TURN = 1000
_POLL_SECONDS = 5e-6
_LONG_WORK_BETWEEN_POLLS = 0.2
_UNHURRIED_SLEEP = 0.25
_FURTHEST_ALARM = 10.0


class Link:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        # Simulated seconds, which pass only in a pause.
        self.now = 0.0
        # While true, a poll that finds nothing keeps the turn: its caller pauses by itself.
        self.is_waiting = False
        self.envelopes: deque[tuple[int, bytes]] = deque()
        self.bulk: defaultdict[Hashable, deque[Any]] = defaultdict(deque)
        self.before_pause: Callable[[], None] = lambda: None
        self.chores: Callable[[], object] = lambda: None
        self.on_job_end: Callable[[int], NoReturn] = os._exit
        self.envelopes_sent: Counter[int] = Counter()
        self.bulk_bytes_sent = 0
        self._unsent = bytearray()
        self._received = bytearray()
        self._mail: deque[tuple[Any, Any]] = deque()
        self._asked = self._answered = 0
        self._outcome = wire.WOKEN
        self._writing = threading.RLock()
        # Taken with `del`. A handler could raise just after a lock's `acquire`, and leave it held.
        self._turn: dict[None, None] = {None: None}
        self._misses = self._misses_at_pause = self._misses_at_sleep = 0
        self._slept_between_polls = 0.0
        self._worked_until = 0.0

    def tell(self, *message: Any) -> None:
        with self._writing:
            self._unsent += wire.framed(message)
            try:
                while self._unsent:
                    [count] = map(os.write, (self.descriptor,), (self._unsent,))
                    del self._unsent[:count]
            except ConnectionError:
                self.on_job_end(1)

    def post(self, ranks: Sequence[int], key: Hashable, data: Any) -> None:
        self.tell("post", ranks, key, data)

    def pause(self, reason: int, seconds: float | None = None) -> int:
        """Give up the turn, and return how it came back."""
        try:
            del self._turn[None]
        except KeyError:
            # The rank has paused already. This is another thread, or a signal's handler.
            real_sleep(0.001)
            self.now += 0.001
            return wire.WOKEN
        try:
            self.before_pause()
            polls, self._misses_at_pause = self._misses - self._misses_at_pause, self._misses
            self._asked = self._answered + 1
            try:
                self.tell("pause", self._asked, reason, seconds, polls, _has_alarm())
                self._await_lock()
            except MemoryError:
                # Bytes from the scheduler may be lost, and the turn would then never come back.
                os.write(2, b"pypilot: a simulated process has run out of memory as it waited\n")
                self.on_job_end(1)
            except BaseException:
                self._regain_turn()
                raise
        finally:
            self._turn[None] = None
            self._sort_mail()
        return self._outcome

    def miss(self) -> None:
        """A poll has found nothing. Let the others run, so that the next one may find more."""
        self._misses += 1
        polls = self._misses - self._misses_at_pause
        if self._misses <= _EAGER_POLLS:
            self.pause(wire.YIELD)
        elif (worked := time.process_time() - self._worked_until) > _LONG_WORK_BETWEEN_POLLS:
            self.pause(wire.POLL, worked)
        elif polls >= min(self._misses // 8, _MOST_POLLS_A_TURN):
            self.pause(wire.POLL, polls * _POLL_SECONDS)
        else:
            return
        self._worked_until = time.process_time()

    def sleep(self, seconds: float, /) -> None:
        """Stands in for `time.sleep`. It takes as long, but lets the others run meanwhile."""
        is_only_thread = threading.active_count() == 1 and _in_main_thread()
        is_plain = isinstance(seconds, (int, float)) and 0 <= seconds < math.inf
        if not (is_only_thread and is_plain) or not self._turn or self.descriptor < 0:
            return real_sleep(seconds)
        has_polled, self._misses_at_sleep = self._misses > self._misses_at_sleep, self._misses
        self._slept_between_polls = self._slept_between_polls + seconds if has_polled else 0.0
        is_idle = self._slept_between_polls - seconds > _UNHURRIED_SLEEP
        reason = wire.SLEEP_BETWEEN_POLLS if is_idle else wire.SLEEP
        end, real_end = self.now + seconds, time.monotonic() + seconds
        with self.waiting():
            outcome = wire.WOKEN
            while outcome == wire.WOKEN:
                self.chores()
                outcome = self.pause(reason, float(max(end - self.now, 0)))
            self.chores()
        if outcome == wire.EXPIRED and (rest := real_end - time.monotonic()) > 0:
            self.tell("nap", rest)
            real_sleep(rest)
        return None

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        before, self.is_waiting = self.is_waiting, True
        try:
            yield
        finally:
            self.is_waiting = before

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def _await_lock(self) -> None:
        while self._answered < self._asked:
            if frame := wire.first_frame(self._received):
                (self._outcome, waited, mail), length = frame
                del self._received[:length]
                self._answered = self._asked
                self.now += waited
                self._mail += mail
                continue
            try:
                [chunk] = map(os.read, (self.descriptor,), (_READ_BYTES,))
            except ConnectionResetError:
                chunk = b""
            self._received += chunk
            if not chunk:
                self.on_job_end(1)
        if self._outcome == wire.JOB_ENDED:
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            self.on_job_end(1)

    def _regain_turn(self) -> None:
        """The program may not see an exception before its turn. The scheduler ignores a repeat."""
        while True:
            with contextlib.suppress(BaseException):
                self.tell("pause", self._asked, wire.INTERRUPTED, None, 0, False)
                return self._await_lock()

    def _sort_mail(self) -> None:
        mail = self._mail
        if mail:
            self._misses = self._misses_at_pause = self._misses_at_sleep = 0
            self._slept_between_polls = 0.0
        while mail:
            key, data = item = mail[0]
            is_envelope = type(key) is int
            del mail[0]
            if is_envelope:
                self.envelopes.append(item)
            else:
                self.bulk[key].append(data)


def _has_alarm() -> bool:
    return 0 < signal.getitimer(signal.ITIMER_REAL)[0] <= _FURTHEST_ALARM


def _in_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident
