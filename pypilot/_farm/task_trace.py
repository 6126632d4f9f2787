"""Tells a trace, if there is one, what becomes of a farm's tasks."""

import itertools
from collections import deque
from collections.abc import Sequence

from pypilot._api.task_log import TaskAttempt, TaskLog
from pypilot._farm.messages import Cost, Failure
from pypilot._farm.tasks import Task

_MAIN = "MAIN"


class TaskTrace:
    def __init__(self, log: TaskLog, workers: Sequence[str]) -> None:
        self._log, self._workers = log, workers
        self._counter = itertools.count()
        self._numbers: dict[Task, int] = {}
        self._unwritten: list[TaskAttempt] = []
        self._additions: deque[tuple[int, int]] = deque()
        self._expected = self._endless = 0

    def expect(self, calls: int, endless: int) -> None:
        """From any thread, add to the counts of calls and of inputs whose end is not known."""
        self._additions.append((calls, endless))

    def write_expected(self) -> None:
        if additions := [self._additions.popleft() for _ in range(len(self._additions))]:
            self._expected += sum(calls for calls, _ in additions)
            self._endless += sum(endless for _, endless in additions)
            self._log.expect(self._expected, or_more=self._endless > 0)

    def holds(self, worker: int, tasks: Sequence[Task], *, is_next: bool = False) -> None:
        self.write_expected()
        if tasks:
            first, others = tasks[0], len(tasks) - 1
            names = self._number(first), first.routine.name, first.input()
            self._log.began(self._workers[worker], *names, others=others, is_next=is_next)

    def attempted(
        self, task: Task, failure: Failure | None, cost: Cost | None, *, has_retries: bool
    ) -> None:
        """Keep an attempt until `answered` says whose it was."""
        outcome, error, details = failure[:3] if failure else ("done", "", "")
        started, seconds = cost[:2] if cost else (None, 0.0)
        names = self._number(task), task.routine.name, task.input()
        ending = error, details, has_retries and failure is not None
        self._unwritten.append(TaskAttempt(*names, outcome, started, seconds, *ending))

    def answered(self, worker: int, still_held: Sequence[Task]) -> None:
        attempts, self._unwritten = self._unwritten, []
        self._log.ended(self._workers[worker], attempts)
        self.holds(worker, still_held, is_next=True)

    def delivered(self, tasks: Sequence[Task]) -> None:
        """A task that no worker has had was in the journal, or has failed before it could go."""
        settled = [task for task in tasks if self._numbers.pop(task, None) is None]
        if settled:
            self._log.ended(_MAIN, [self._settled_on_main(task) for task in settled])

    def _settled_on_main(self, task: Task) -> TaskAttempt:
        names = next(self._counter), task.name or task.routine.name, task.input()
        if task.error is None:
            return TaskAttempt(*names, "reused")
        error, _, details = str(task.error).partition("\n")
        return TaskAttempt(*names, "error", error=error or repr(task.error), details=details)

    def _number(self, task: Task) -> int:
        if task not in self._numbers:
            self._numbers[task] = next(self._counter)
        return self._numbers[task]
