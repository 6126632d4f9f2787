"""Decides which tasks go to a free worker.

A worker holds one batch at a time, so nothing waits behind a task that it did not come with.
There are no threads, clocks or channels here.
"""

import math
from collections import deque
from collections.abc import Collection
from itertools import groupby, islice
from operator import attrgetter

from pypilot._farm.tasks import Backlog, Series, Task, take_first

MOST_TASKS = 2000
_MOST_BYTES = 2**20
_GROWTH = 8
# Work that takes little more than its messages is not worth sharing out.
_TRIFLE_SECONDS = 0.002
_RETRY_PATIENCE_SECONDS = 2.0


def batch_seconds(workers: int) -> float:
    """Return how long a batch should run. The more workers share MAIN, the longer."""
    return min(max(0.05, workers * 0.001), 0.25)


class Scheduler:
    def __init__(self, workers: int) -> None:
        self.workers = set(range(workers))
        self._target = batch_seconds(workers)
        self._queue = Backlog()
        self._retries: dict[frozenset[int], deque[Task]] = {}
        self._proven: set[int] = set()
        self._seconds: dict[str, float] = {}
        self._sizes: dict[str, int] = {}

    def has_work(self) -> bool:
        return bool(self._queue or self._retries)

    def add(self, tasks: Collection[Task]) -> None:
        self._queue.extend(tasks)

    def add_singly(self, tasks: Collection[Task]) -> None:
        """Each of these gets a batch of its own, as a retry does."""
        if tasks:
            self._retries.setdefault(frozenset(), deque()).extend(tasks)

    def give_back(self, tasks: list[Task]) -> None:
        for task in reversed(tasks):
            if task.avoids:
                self._retries.setdefault(task.avoids, deque()).appendleft(task)
            else:
                self._queue.appendleft(task)

    def release(self) -> None:
        self._queue.release()

    def retry(self, task: Task, worker: int, now: float) -> None:
        avoids = task.avoids | {worker}
        task.avoids = frozenset({worker}) if avoids >= self.workers else avoids
        task.retry_since = now
        self._retries.setdefault(task.avoids, deque()).append(task)

    def drain(self) -> list[Task]:
        """Take out every task that is waiting."""
        retries = [task for tasks in self._retries.values() for task in tasks]
        self._retries = {}
        return retries + self._queue.drain()

    def succeeded(self, worker: int) -> None:
        self._proven.add(worker)

    def measured(self, name: str, tasks: int, seconds: float) -> None:
        each = max(seconds / tasks, 1e-7)
        # Slower tasks are believed at once, faster ones by degrees.
        each = self._seconds[name] = max(each, math.sqrt(each * self._seconds.get(name, each)))
        most = min(MOST_TASKS, max(self.batch_size(name), _GROWTH * tasks))
        self._sizes[name] = max(1, min(most, round(self._target / each)))

    def batch_size(self, name: str) -> int:
        return self._sizes.get(name, 1)

    def take(self, worker: int, idle: int, now: float) -> list[Task]:
        """Return the next batch for one of `idle` free workers; empty if it has nothing to do."""
        for avoids in self._retries:
            if worker not in avoids or avoids >= self.workers:
                return self._take_retry(avoids)
        self._queue.skip_held()
        if self._queue:
            return self._take_fresh(idle)
        # A worker that has never succeeded may be on a bad node, and would use up every retry.
        if worker in self._proven:
            for avoids, tasks in self._retries.items():
                if now - tasks[0].retry_since > _RETRY_PATIENCE_SECONDS:
                    return self._take_retry(avoids)
        return []

    def is_too_long(self, series: Series, idle: int) -> bool:
        """Say whether a series that has just been taken should be shared out instead."""
        name = series.routine.name
        if series.calls > self.batch_size(name):
            return True
        return len(self._queue) + 1 < idle and series.calls * self._seconds[name] > _TRIFLE_SECONDS

    def _take_retry(self, avoids: frozenset[int]) -> list[Task]:
        task = self._retries[avoids].popleft()
        if not self._retries[avoids]:
            del self._retries[avoids]
        return [task]

    def _take_fresh(self, idle: int) -> list[Task]:
        queue = self._queue
        routine = queue[0].routine
        if type(queue[0]) is Series:
            return [queue.popleft()]
        trifle = int(_TRIFLE_SECONDS / self._seconds.get(routine.name, math.inf))
        share = max(math.ceil(len(queue) / len(self.workers)), min(trifle, len(queue) // idle))
        next_up = islice(queue, min(share, self.batch_size(routine.name)))
        _, alike = next(groupby(next_up, attrgetter("routine", "calls")))
        return take_first(queue, [task.size for task in alike], _MOST_BYTES)
