"""The two ways from MAIN to its workers: channels to other ranks, or queues to threads."""

import contextlib
import contextvars
import queue
import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

from pypilot._api.graph import MAIN
from pypilot._api.selector import select_until
from pypilot._job.pilot import Pilot, context_of
from pypilot._pool.hosts import Home
from pypilot._pool.worker import MakeRunner, Worker

if TYPE_CHECKING:
    from pypilot._api.channel import Channel
    from pypilot._api.context import Context

_KILL_SECONDS = 0.5


class Wakeup:
    """Wakes one thread. Setting it never waits, so a signal handler may."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.is_clear = self._lock.locked

    def set(self) -> None:
        if self.is_clear():
            with contextlib.suppress(RuntimeError):  # Another thread was first.
                self._lock.release()

    def wait(self, timeout: float) -> None:
        """Return at once if it has been set since the last wait."""
        self._lock.acquire(timeout=min(max(0.0, timeout), threading.TIMEOUT_MAX))


class Stop(NamedTuple):
    batch: int
    place: int


class Died(NamedTuple):
    """A thread's last word."""

    error: BaseException


class RankLine:
    def __init__(self, context: "Context", orders: "Channel", replies: "Channel") -> None:
        self.context, self._orders, self._replies = context, orders, replies
        self.stops: set[tuple[int, int]] = set()
        context.node.listeners[Stop] = lambda _, stop: self.stops.add(stop)

    def send(self, message: object) -> None:
        self._replies.write("%o", message)

    def receive(self) -> Any:
        return self._orders.read("%o")

    def listen(self) -> None:
        if not self.context.is_tended:
            self.context.tend()


class RankLink:
    """Made on every rank, in the configuration phase. Its ranks serve one pool after another."""

    # For this, a report advises a run on one process in place of a simulation.
    serves_a_farm = True

    def __init__(self, pilot: Pilot, make_runner: MakeRunner) -> None:
        self._context, self._make_runner = context_of(pilot), make_runner
        self.wakeup = Wakeup()
        self._homes: list[Home] = []
        self._orders: list[Channel] = []
        self._replies: list[Channel] = []
        for rank in range(1, pilot.size):
            worker = pilot.process(self._work, rank - 1, name=f"worker {rank}")
            self._orders.append(pilot.channel(MAIN, worker, name=f"tasks {rank}"))
            self._replies.append(pilot.channel(worker, MAIN, name=f"results {rank}"))
        self._ready = pilot.selector(self._replies, name="results")

    def homes(self) -> list[Home]:
        self._homes = self._homes or [channel.read("%o") for channel in self._replies]
        return self._homes

    def send(self, member: int, message: object) -> None:
        self._orders[member].write("%o", message)

    def stop(self, member: int, stop: Stop) -> None:
        with self._context:
            self._context.node.notify(member + 1, stop)

    def receive(self, timeout: float, heeds_wakeup: bool) -> tuple[int, Any] | None:
        if timeout <= 0:
            member = self._ready.try_select()
        elif heeds_wakeup:
            member = self._select_until_rung(timeout)
        else:
            try:
                member = self._ready.select(timeout)
            except TimeoutError:
                return None
        return None if member is None else (member, self._replies[member].read("%o"))

    def close(self) -> None:
        self.homes()  # or they would be left unread
        for channel in self._orders:
            channel.close()

    def abandon(self) -> bool:
        """Say whether busy workers could be left behind. Only the job's end stops a rank."""
        return False

    def is_own_thread(self) -> bool:
        return False

    def _select_until_rung(self, timeout: float) -> int | None:
        is_clear, clock = self.wakeup.is_clear, time.monotonic
        deadline = clock() + timeout
        member = select_until(self._ready, lambda: not is_clear() or clock() > deadline)
        self.wakeup.wait(0)
        return member

    def _work(self, member: int) -> None:
        line = RankLine(self._context, self._orders[member], self._replies[member])
        line.send(Home.here())
        for start in self._orders[member].messages("%o"):
            teamwork = None
            if len(start.team) > 1:
                from pypilot._pool.teams import Teamwork

                teamwork = Teamwork(self._context, tuple(n + 1 for n in start.team), start.pool)
            Worker(line, start, teamwork).serve(self._make_runner, start.setup)
            line.stops.clear()


class _ThreadLine:
    def __init__(self, member: int, replies: deque[tuple[int, Any]], wakeup: Wakeup) -> None:
        self._member, self._replies, self._wakeup = member, replies, wakeup
        self.orders = queue.SimpleQueue[Any]()
        self.stops: set[tuple[int, int]] = set()
        self.worker: Worker | None = None
        self.unheard = threading.Semaphore(2)
        self.is_abandoned = False

    def send(self, message: object) -> None:
        if type(message) is list and not self.is_abandoned:
            self.unheard.acquire()  # A task that only talks must not fill the memory.
        self._replies.append((self._member, message))
        self._wakeup.set()

    def receive(self) -> Any:
        return self.orders.get()

    def listen(self) -> None:
        """MAIN adds to `stops` itself."""


class ThreadLink:
    """Each worker is a thread, which begins with its first message and ends with its pool."""

    def __init__(self, count: int, make_runner: MakeRunner) -> None:
        self._count, self._make_runner = count, make_runner
        self.wakeup = Wakeup()
        self._replies: deque[tuple[int, Any]] = deque()
        self._lines: dict[int, _ThreadLine] = {}
        self._threads: dict[threading.Thread, None] = {}
        # On ranks, tasks have the script's `decimal` and `np.seterr` settings. So they do here.
        self._variables = contextvars.copy_context()

    def homes(self) -> list[Home]:
        return [Home.here()] * self._count

    def send(self, member: int, message: object) -> None:
        if (line := self._lines.get(member)) is None:
            line = self._lines[member] = _ThreadLine(member, self._replies, self.wakeup)
            run, name = self._variables.copy().run, "pypilot worker"
            thread = threading.Thread(target=run, args=(self._work, line), name=name, daemon=True)
            self._threads[thread] = None
            thread.start()
        line.orders.put(message)

    def stop(self, member: int, stop: Stop) -> None:
        self._lines[member].stops.add(stop)

    def receive(self, timeout: float, heeds_wakeup: bool) -> tuple[int, Any] | None:
        if not self._replies:
            self.wakeup.wait(timeout)
        if not self._replies:
            return None
        member, message = reply = self._replies.popleft()
        if type(message) is list:
            self._lines[member].unheard.release()
        elif message is None or type(message) is Died:
            del self._lines[member]
        return reply

    def close(self) -> None:
        """Each thread has ended with its pool."""

    def abandon(self) -> bool:
        for line in list(self._lines.values()):
            line.is_abandoned = True
            line.unheard.release()
            line.orders.put(None)
            if line.worker:
                line.worker.abandon()
        deadline = time.monotonic() + _KILL_SECONDS
        for thread in list(self._threads):
            thread.join(deadline - time.monotonic())
        return True

    def is_own_thread(self) -> bool:
        return threading.current_thread() in self._threads

    def _work(self, line: _ThreadLine) -> None:
        try:
            if (start := line.receive()) is not None:
                line.worker = Worker(line, start)
                line.worker.serve(self._make_runner, start.setup)
        except BaseException as error:
            line.send(Died(error))


class Workers:
    """Those who run tasks: all ranks but MAIN, or else `local` threads.

    Make it on every rank while configuring. `make_runner(post, setup)` is called on each worker
    once for each pool.
    """

    def __init__(self, pilot: Pilot | None, make_runner: MakeRunner, local: int = 1) -> None:
        self._link: RankLink | ThreadLink
        if pilot and pilot.size > 1:
            self._link, count = RankLink(pilot, make_runner), pilot.size - 1
        else:
            self._link, count = ThreadLink(local, make_runner), local
        self.names = [f"worker {number + 1}" for number in range(count)]

    def close(self) -> None:
        """On MAIN, after the last pool has closed, let the ranks go."""
        self._link.close()
