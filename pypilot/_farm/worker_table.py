"""MAIN's view of its workers: who is idle, who holds which tasks, and all that is said to them.

An attempt at a task begins in `hand_out`, and comes back from `receive`, with its outcome or
unbegun. One thread at a time may use the table.
"""

import itertools
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

from pypilot._base.errors import PilotError
from pypilot._farm.links import RankLink, ThreadLink
from pypilot._farm.messages import Batch, Failure, Outcome, Ready, Reply, Setup
from pypilot._farm.notices import Listener
from pypilot._farm.tasks import Series, Task
from pypilot._farm.thread_pools import seats
from pypilot._shipping.buffers import Holds, Supplier, Want
from pypilot._shipping.functions import NUMBERS
from pypilot._shipping.routines import Routine

_PATIENCE_SECONDS = 1.0


class Report(NamedTuple):
    """What a worker has said of the tasks that it holds."""

    worker: int
    tasks: list[Task]
    outcomes: list[Outcome]
    returned: list[Task]
    """These have not begun, and will not."""
    pace: tuple[str, int, float] | None
    """The name of their function, how many tasks have begun, and how long ago the first did."""
    is_free: bool
    broken: Failure | None = None
    split: Series | None = None
    """The series whose parts these tasks are, if this has split it."""


@dataclass(slots=True)
class _Load:
    batch: int
    tasks: list[Task]
    """The batch's tasks, less those that have been returned."""
    answered: int = 0


class WorkerTable:
    def __init__(self, link: RankLink | ThreadLink, listener: Listener) -> None:
        self._link, self._listener = link, listener
        homes = link.homes()
        self.names, self.hosts = link.names, [home.host for home in homes]
        self.idle: deque[int] = deque()
        self.busy: dict[int, _Load] = {}
        self.heard_at = 0.0
        self._seats = seats(homes)
        self._supplier = Supplier(self.hosts, link.send)
        self._routines: list[Routine | None] = [None] * len(homes)
        self._numbers = itertools.count(1)

    def set_up(self, setup: Setup, initializer: Routine | None) -> None:
        self._initializer = initializer  # A worker's next child will need its buffers again.
        for worker, seat in enumerate(self._seats):
            batch = None
            if initializer:
                addresses, _ = self._supplier.order(worker, initializer.buffers)
                batch = Batch(0, initializer.recipe, addresses, [], 0, [])
            self.busy[worker] = _Load(0, [])
            self._link.send(worker, setup._replace(seat=seat, initializer=batch))

    def hand_out(self, worker: int, tasks: list[Task], isolate: bool) -> None:
        """Send tasks that have one routine, and have all failed equally often."""
        first, number = tasks[0], next(self._numbers)
        routine = first.routine
        own_buffers = [buffer for task in tasks if task.buffers for buffer in task.buffers]
        addresses, forget = self._supplier.order(worker, {*routine.buffers, *own_buffers})
        recipe = None if routine is self._routines[worker] else routine.recipe
        payloads = first.rows if type(first) is Series else [task.payload for task in tasks]
        if first.stream is not None or routine.recipe.watchlist:
            payloads = [(task.stream, task.names, task.payload) for task in tasks]
        self.busy[worker], self._routines[worker] = _Load(number, tasks), routine
        batch = Batch(number, recipe, addresses, forget, first.failures + 1, payloads, isolate)
        self._link.send(worker, batch)

    def held_by(self, worker: int) -> list[Task]:
        load = self.busy.get(worker)
        return load.tasks[load.answered :] if load else []

    def receive(self, timeout: float) -> Report | None:
        """Wait for one message. It may be none that the dispatcher needs to hear of."""
        if (arrival := self._link.receive(timeout)) is None:
            return None
        self.heard_at = time.monotonic()
        match arrival:
            case worker, Reply() as reply:
                return self._report(worker, reply)
            case worker, Ready(broken):
                del self.busy[worker]
                return Report(worker, [], [], [], None, True, broken)
            case worker, Want() as want:
                self._supplier.wanted(worker, want)
            case worker, Holds() as holds:
                self._supplier.held(worker, holds)
            case worker, None:
                del self.busy[worker]
            case _, notices:
                for notice in notices:
                    self._listener.take(notice)
        return None

    def dismiss(self) -> None:
        """End the farm for workers that are all idle, and wait until they have cleared up."""
        for worker in range(len(self.names)):
            self.busy[worker] = _Load(0, [])
            self._link.send(worker, None)
        while self.busy:
            self.receive(_PATIENCE_SECONDS)
        self._initializer, self._routines = None, []

    def _report(self, worker: int, reply: Reply) -> Report:
        load = self.busy.get(worker)
        if load is None or (reply.batch, reply.first) != (load.batch, load.answered):
            raise PilotError(f"{self.names[worker]} answered for a task that it does not hold")
        series = load.tasks[0] if type(load.tasks[0]) is Series else None
        if series:
            outcomes: list[Any] = reply.outcomes
            is_whole = reply.final and len(outcomes) == series.calls
            if is_whole and NUMBERS.issuperset(map(type, outcomes)):
                del self.busy[worker]
                pace = series.routine.name, series.calls, reply.seconds
                return Report(worker, [series], outcomes, [], pace, True)
            load.tasks = series.split()
        begun = len(load.tasks) - reply.returned
        returned, load.tasks = load.tasks[begun:], load.tasks[:begun]
        load.answered += len(reply.outcomes)
        if reply.final:
            del self.busy[worker]
        tasks = load.tasks[reply.first : load.answered]
        pace = load.tasks[0].routine.name, max(1, begun - reply.first), reply.seconds
        return Report(worker, tasks, reply.outcomes, returned, pace, reply.final, split=series)
