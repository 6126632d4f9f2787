"""The tasks that can start, longest estimated path first, and the time that is left.

Estimates change as tasks end, and a million paths cannot be worked out again each time. So tasks
of one rule that have the same rules ahead of them share a *shape*, and paths are worked out for
shapes. Most plans have a handful. Within a shape, the task with the largest inputs goes first.
"""

import heapq
from array import array
from collections.abc import Iterable
from typing import Any

from .estimation.estimator import Estimator
from .graph import Graph
from .resources import Resources

_INPUT = -1  # in place of a rule's number


class ReadyQueue:
    def __init__(self, graph: Graph, due: bytes, estimator: Estimator) -> None:
        plan = graph.plan
        self._estimator = estimator
        self._names = [rule.name for rule in plan.rules]
        self._tasks = len(plan)
        self.records = [0] * len(plan.rules)
        """How many records the estimator has of each rule."""
        self._open = [0] * len(plan.rules)
        self._ready = [0] * len(plan.rules)
        self._ready_bytes = [0] * len(plan.rules)
        self._shape_of = array("q", [0]) * graph.size
        shapes: dict[tuple[Any, ...], int] = {}
        for node in filter(due.__getitem__, reversed(graph.order)):
            rule = plan.rule_number(node) if node < self._tasks else _INPUT
            swept = rule != _INPUT and plan.rules[rule].swept_resources
            size = _size_class(plan.resources(node)) if swept else ()
            ahead = sorted({self._shape_of[n] for n in graph.after(node) if due[n]})
            self._shape_of[node] = shapes.setdefault((size, rule, *ahead), len(shapes))
            if rule != _INPUT:
                self._open[rule] += 1
        self._shapes: list[tuple[int, ...]] = [shape[1:] for shape in shapes]
        # An entry is `task - input_bytes * tasks`, so it sorts by falling size, then by task.
        self._queues: dict[int, list[int]] = {}
        self._heads: list[tuple[float, int, int]] = []
        self._passed_over: list[tuple[float, int, int]] = []
        self._size = 0
        self.refresh()

    def __len__(self) -> int:
        return self._size

    def push(self, task: int, input_bytes: int) -> None:
        shape = self._shape_of[task]
        entry = task - input_bytes * self._tasks
        queue = self._queues.setdefault(shape, [])
        heapq.heappush(queue, entry)
        self._count(shape, input_bytes, 1)
        if queue[0] == entry:
            heapq.heappush(self._heads, self._head(shape))

    def peek(self) -> int | None:
        """Return the task that should start next."""
        while self._heads:
            _, entry, shape = self._heads[0]
            if shape in self._queues and self._queues[shape][0] == entry:
                return entry % self._tasks
            heapq.heappop(self._heads)
        return None

    def pass_over(self) -> None:
        """Hide the task that `peek` has just given, and the others of its shape, until `recall`."""
        self._passed_over.append(heapq.heappop(self._heads))

    def recall(self) -> None:
        while self._passed_over:
            heapq.heappush(self._heads, self._passed_over.pop())

    def pop(self) -> None:
        """Take out the task that `peek` has just given."""
        _, entry, shape = heapq.heappop(self._heads)
        heapq.heappop(self._queues[shape])
        self._count(shape, -(entry // self._tasks), -1)
        if self._queues[shape]:
            heapq.heappush(self._heads, self._head(shape))
        else:
            del self._queues[shape]

    def close(self, task: int) -> None:
        """Take note that a task will not run, or not again."""
        self._open[self._shapes[self._shape_of[task]][0]] -= 1

    def refresh(self) -> None:
        """Order by the estimates as they are now."""
        means = [self._estimator.expected_seconds(name) or 0.0 for name in self._names]
        # A rule with no record goes first: it may be the longest, and it needs an estimate.
        unknown = 1.01 * max(means) or 1.0
        self._guesses = [m if n else unknown for m, n in zip(means, self.records, strict=True)]
        self._means = means
        self._tails = self._paths_after(self._guesses)
        self._heads = sorted(map(self._head, self._queues))

    def seconds_left(self, workers: int, running: Iterable[tuple[int, float]]) -> float | None:
        """The longer of the longest path and the work shared out. `running`: task, seconds run."""
        if not any(self.records):
            return None
        work = 0.0
        for rule, name in enumerate(self._names):
            work += (self._open[rule] - self._ready[rule]) * self._means[rule]
            if ready := self._ready[rule]:
                size = self._ready_bytes[rule] / ready
                work += ready * (self._estimator.expected_seconds(name, size) or 0.0)
        tails = self._paths_after(self._means)
        longest = 0.0
        starts = [(self._shape_of[task], seconds) for task, seconds in running]
        for shape, seconds in [*starts, *((shape, 0.0) for shape in self._queues)]:
            mean = self._means[self._shapes[shape][0]]
            work -= min(seconds, mean)
            longest = max(longest, mean - min(seconds, mean) + tails[shape])
        return max(longest, work / workers)

    def _paths_after(self, seconds: list[float]) -> list[float]:
        """For each shape, the longest path that waits for it. Those ahead are listed first."""
        tails: list[float] = []
        paths: list[float] = []
        for rule, *ahead in self._shapes:
            tails.append(max([paths[shape] for shape in ahead], default=0.0))
            paths.append(tails[-1] + (0.0 if rule == _INPUT else seconds[rule]))
        return tails

    def _head(self, shape: int) -> tuple[float, int, int]:
        entry = self._queues[shape][0]
        return -self._seconds(shape, entry) - self._tails[shape], entry, shape

    def _seconds(self, shape: int, entry: int) -> float:
        rule = self._shapes[shape][0]
        if not self.records[rule]:
            return self._guesses[rule]
        return self._estimator.expected_seconds(self._names[rule], -(entry // self._tasks)) or 0.0

    def _count(self, shape: int, input_bytes: int, change: int) -> None:
        rule = self._shapes[shape][0]
        self._size += change
        self._ready[rule] += change
        self._ready_bytes[rule] += change * input_bytes


def _size_class(resources: Resources) -> tuple[int | None, ...]:
    """Tasks of unlike needs get their own shapes, so that small ones can pass one that waits."""
    return resources.cores, resources.gpus, (resources.limits.memory or 0).bit_length()
