"""Tells a trace, if there is one, what becomes of a plan's tasks."""

from collections.abc import Container, Iterable, Sequence
from itertools import islice

from pypilot.progress import TaskAttempt, TaskLog

from .execution import Result
from .plan import Plan
from .workers import name_of

_ROWS_AT_ONCE = 1000


class TaskTrace:
    def __init__(self, log: TaskLog, plan: Plan) -> None:
        self._log, self._plan = log, plan
        log.expect(len(plan))

    def reused(self, numbers: Iterable[int]) -> None:
        attempts = (TaskAttempt(*self._names(number), "reused") for number in numbers)
        while some := list(islice(attempts, _ROWS_AT_ONCE)):
            self._log.ended("MAIN", some)

    def began(self, worker: int, numbers: Sequence[int]) -> None:
        self._log.began(name_of(worker), *self._names(numbers[0]), others=len(numbers) - 1)

    def ended(
        self, worker: int, numbers: Sequence[int], results: Sequence[Result], failed: Container[int]
    ) -> None:
        """`failed` has the tasks that get no further try."""
        attempts = [
            TaskAttempt(
                *self._names(number),
                result.outcome,
                result.started,
                result.usage.wall_seconds if result.usage else 0.0,
                result.error,
                result.stderr,
                will_retry=bool(result.error) and number not in failed,
            )
            for number, result in zip(numbers, results, strict=False)
        ]
        self._log.ended(name_of(worker), attempts)

    def _names(self, number: int) -> tuple[int, str, str]:
        task = self._plan.task(number)
        values = task.key.removeprefix(task.name).removeprefix("[").replace("]#", " #")
        return number, task.name, values.removesuffix("]")
