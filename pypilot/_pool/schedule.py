"""Decides which tasks go to which free worker. There are no threads, clocks or channels here.

A worker holds one batch at a time, so nothing waits behind a task that it did not come with.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from typing import Any

from pypilot._pool.placement import Grant, Placement
from pypilot._pool.tasks import Kind, Source, Task

MOST_TASKS = 2000
REPLY_BYTES = 2**20
"""A worker begins no more of a batch once its outcomes are this large."""
_GROWTH = 8
# Work that takes little more than its messages is not worth sharing out.
_TRIFLE_SECONDS = 0.005
_RETRY_PATIENCE_SECONDS = 2.0


def batch_seconds(workers: int) -> float:
    """Return how long a batch should run. The more workers share MAIN, the longer."""
    return min(max(0.05, workers * 0.001), 0.25)


class Scheduler:
    def __init__(
        self,
        source: Source,
        placement: Placement,
        workers: int,
        start: Callable[[int, Kind, list[Task], object, Grant], None],
        most_tasks: int = MOST_TASKS,
    ) -> None:
        """`start` sends a worker its batch, with the source's context."""
        self._source, self._placement, self._start = source, placement, start
        self._workers, self._most_tasks = workers, most_tasks
        self._target = batch_seconds(workers)
        self._retries: dict[tuple[Kind, frozenset[int]], deque[Task]] = {}
        self._proven: set[int] = set()
        self._seconds: dict[str, float] = {}
        self._sizes: dict[str, int] = {}
        self._name_at: dict[int, str] = {}
        self._running: Counter[str] = Counter()

    @property
    def has_retries(self) -> bool:
        return bool(self._retries)

    def assign(self, now: float) -> None:
        """Start all that there is room for."""
        placement, source = self._placement, self._source
        if not (placement.has_free_worker and (self._retries or len(source))):
            return
        placement.begin_round()
        if self._retries:
            self._assign_retries(now, is_late=False)
        try:
            while placement.has_free_worker and (kind := source.peek()):
                if (worker := self._find(kind)) is None:
                    source.pass_over()
                elif tasks := source.take(self._share(kind.name)):
                    self._begin(worker, kind, tasks)
                else:
                    break
        finally:
            source.recall()
        if self._retries:
            self._assign_retries(now, is_late=True)

    def release(self, worker: int) -> None:
        if (name := self._name_at.pop(worker, None)) is not None:
            self._running[name] -= 1
        self._placement.release(worker)

    def succeeded(self, worker: int) -> None:
        self._proven.add(worker)

    def retry(self, task: Task, worker: int, now: float) -> None:
        avoids = task.avoids | {worker}
        task.avoids = frozenset({worker}) if self._are_all(avoids) else avoids
        task.retry_since = now
        self.add_singly([task])

    def add_singly(self, tasks: Iterable[Task]) -> None:
        """Give each a batch of its own, ahead of the source's tasks."""
        for task in tasks:
            self._retries.setdefault((task.kind, task.avoids), deque()).append(task)

    def withdraw(self, task: Task) -> bool:
        """Take out a task if it waits here."""
        key = task.kind, task.avoids
        if task not in self._retries.get(key, ()):
            return False
        self._retries[key].remove(task)
        if not self._retries[key]:
            del self._retries[key]
        return True

    def drain(self) -> list[Any]:
        """Take out every task that waits here."""
        retries, self._retries = self._retries, {}
        return [task for tasks in retries.values() for task in tasks]

    def measured(self, name: str, calls: int, seconds: float, result_bytes: int = 0) -> None:
        each = max(seconds / calls, 1e-7)
        # The estimate rises at once and falls by degrees, since too long a batch costs more.
        each = self._seconds[name] = max(each, math.sqrt(each * self._seconds.get(name, each)))
        most = min(self._most_tasks, max(self.batch_size(name), _GROWTH * calls))
        fitting = REPLY_BYTES * calls // result_bytes if result_bytes else most
        self._sizes[name] = max(1, min(most, fitting, round(self._target / each)))

    def batch_size(self, name: str) -> int:
        return self._sizes.get(name, 1)

    def _share(self, name: str) -> int:
        """Return how many calls the next batch may have. The last ones are shared out."""
        if (size := self._sizes.get(name, 1)) == 1:
            return 1
        waiting, idle = len(self._source), len(self._placement.idle) or 1
        trifle = min(int(_TRIFLE_SECONDS / self._seconds[name]), -(-waiting // idle))
        return max(1, min(size, max(-(-waiting // self._workers), trifle)))

    def _find(self, kind: Kind, avoids: Collection[int] = ()) -> int | None:
        if kind.most_running and self._running[kind.name] >= kind.most_running:
            return None
        return self._placement.find(kind.need, avoids)

    def _begin(self, worker: int, kind: Kind, tasks: list[Task]) -> None:
        tasks, context = self._source.load(worker, tasks)
        if tasks:
            self._name_at[worker] = kind.name
            self._running[kind.name] += 1
            self._start(worker, kind, tasks, context, self._placement.take(worker, kind.need))

    def _assign_retries(self, now: float, *, is_late: bool) -> None:
        """A retry avoids the workers on which it has failed, until it has waited long."""
        placement = self._placement
        for (kind, failed_on), tasks in list(self._retries.items()):
            avoids = failed_on if placement.has_other(kind.need, failed_on) else frozenset()
            if is_late:
                # One that has never succeeded may be on a bad node, and would use up every retry.
                avoids -= self._proven
            while tasks and (not is_late or now > tasks[0].retry_since + _RETRY_PATIENCE_SECONDS):
                if (worker := self._find(kind, avoids)) is None:
                    break
                self._begin(worker, kind, [tasks.popleft()])
            if not tasks:
                del self._retries[kind, failed_on]

    def _are_all(self, workers: frozenset[int]) -> bool:
        return len(workers | self._placement.retired) >= self._workers
