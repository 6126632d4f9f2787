"""Counts what becomes of a pool's tasks, and tells a trace if there is one."""

import itertools
import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import Any

from pypilot._api.task_log import TaskAttempt, TaskLog
from pypilot._pool.tasks import DONE, REUSED, Ending, Task

_MAIN = "MAIN"
_FAILURES_KEPT = 10
_ROWS_AT_ONCE = 1000


class Tally:
    def __init__(self, log: TaskLog | None) -> None:
        self.log = log
        self.counts: Counter[str] = Counter()
        """Of the tasks that have ended for good, by their last outcome."""
        self.failed = 0
        self.total: int | None = None
        self._failures: list[dict[str, str]] = []
        self._began = time.monotonic()
        self._numbers = itertools.count()
        self._additions: deque[tuple[int, int]] = deque()
        self._expected = self._endless = 0

    def expect(self, calls: int, endless: int) -> None:
        """From any thread, add to the counts of calls and of inputs whose end is not known."""
        self._additions.append((calls, endless))

    def write_expected(self) -> None:
        if self._additions:
            for _ in range(len(self._additions)):
                calls, endless = self._additions.popleft()
                self._expected, self._endless = self._expected + calls, self._endless + endless
            self.total = None if self._endless else self._expected
            if self.log:
                self.log.expect(self._expected, or_more=self._endless > 0)

    def number(self, task: Task) -> int:
        if task.number is None:
            task.number = next(self._numbers)
        return task.number

    def label(self, task: Task) -> str:
        return task.label or f"{task.kind.name.strip('<>')}-{self.number(task)}"

    def ended(self, task: Task, ending: Ending) -> None:
        self.counts[ending.outcome] += 1
        if ending.error:
            self.failed += 1
            if len(self._failures) < _FAILURES_KEPT:
                named = {"name": self.label(task), "function": task.kind.name}
                why = {"outcome": ending.outcome, "error": ending.error}
                self._failures.append({**named, "input": task.input(), **why})

    def settled_here(self, tasks: Iterable[Task], ending: Ending) -> None:
        each = iter(tasks)
        while some := list(itertools.islice(each, _ROWS_AT_ONCE)):
            for task in some:
                self.ended(task, ending)
            if self.log:
                self.log.ended(_MAIN, [self.attempt(task, ending, False) for task in some])

    def attempt(self, task: Task, ending: Ending, will_retry: bool) -> TaskAttempt:
        names = self.number(task), task.kind.name, task.input()
        times, why = (ending.started, ending.seconds), (ending.error, ending.details)
        return TaskAttempt(*names, ending.outcome, *times, *why, will_retry)

    def holds(self, worker: str, tasks: Sequence[Task], *, is_next: bool = False) -> None:
        assert self.log
        self.write_expected()
        if tasks:
            names = self.number(tasks[0]), tasks[0].kind.name, tasks[0].input()
            self.log.began(worker, *names, others=len(tasks) - 1, is_next=is_next)

    def snapshot(self, seconds_left: float | None) -> dict[str, Any]:
        counts, total = dict(self.counts), self.total
        reused, ended = counts.get(REUSED, 0), sum(counts.values())
        if seconds_left is None and total is not None and ended > reused:
            each = (time.monotonic() - self._began) / (ended - reused)
            seconds_left = max(0, total - ended) * each
        return {
            "done": counts.get(DONE, 0) + reused,
            "failed": self.failed,
            "reused": reused,
            "counts": counts,
            "total": total,
            "seconds_left": seconds_left,
            "failures": list(self._failures),
        }
